"""Builds a call's requests from what the script set, what WHERE gave, and where paging stands."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl

from apivtab.errors import OptionError, ProfileError
from apivtab.http import Request
from apivtab.http.settings import HEADER_NAME
from apivtab.paging import Pager, Position, read_pager
from apivtab.paging.strategies import resolve_link
from apivtab.profile import Endpoint
from apivtab.profile.endpoint import PAGING_NAMES
from apivtab.scan.binding import Binding
from apivtab.scan.local_files import LocalFile, local_file_of
from apivtab.scan.template import Named, Template
from apivtab.script.host import Call
from apivtab.script.placeholders import find_placeholders
from apivtab.values import encoding
from apivtab.values.credential_names import holds_credential, is_secret_header
from apivtab.values.secrets import Secrets
from apivtab.values.text import (
    HOLE,
    Form,
    JsonText,
    Origin,
    Piece,
    Text,
    literal,
    not_yet,
    plain,
    with_holes,
    without_margins,
)
from apivtab.values.urls import origin_of, parameter_name, query_pairs, with_pairs

_ACCEPT = {"json": "application/json", "xml": "application/xml, text/xml"}
_CONTENT_TYPES = {
    "json": "application/json",
    "xml": "application/xml",
    "form": "application/x-www-form-urlencoded",
    "text": "text/plain",
}
_ENCODERS = {
    "json": encoding.encode_json,
    "xml": encoding.encode_xml,
    "form": encoding.encode_form,
    "text": encoding.encode_plain,
}


class Trail:
    """What a scan's earlier requests have settled, which a link from a reply may not change."""

    def __init__(self, origins: frozenset[str]) -> None:
        self.origins = origins
        self.credentials: dict[str | None, list[str]] = {}  # Query pairs, by origin.
        self.last_url = ""

    def copy(self) -> "Trail":
        twin = Trail(self.origins)
        twin.credentials, twin.last_url = dict(self.credentials), self.last_url
        return twin


class Requests:
    def __init__(
        self,
        call: Call,
        endpoint: Endpoint,
        binding: Binding,
        option: Callable[[str], Text | None],
        secrets: Secrets,
        trail: Trail,
    ) -> None:
        self._call = call
        self._endpoint = endpoint
        self._binding = binding
        self._option = option
        self._secrets = secrets
        self._trail = trail
        self._template = Template(call, endpoint, binding, option, secrets)
        self.settings = {name: text for name, value in call.settings.items() if (text := plain(value).strip())}

    def pager(self, settings: Mapping[str, str]) -> Pager:
        template = self._template
        found = (each.name for text in template.texts for each in find_placeholders(with_holes(text), PAGING_NAMES))
        names = {name for name in found if not template.is_given(name)}
        literals = dict(parse_qsl(with_holes(template.uri).partition("?")[2]))
        if "limit" in names and "pagesize" not in settings and (size := self._option("limit")):
            settings = {**settings, "pagesize": plain(size)}
        return read_pager(settings, names, literals, scripted=self._endpoint.usage.pages_itself and self._call.primary)

    def local_file(self) -> LocalFile | None:
        template = self._template
        return local_file_of(template.filled(template.uri, {}), template.uri_option, self._option, self._call.place)

    def at(self, pager: Pager, position: Position, format_name: str) -> Request:
        template, strategy = self._template, pager.strategy
        paging: dict[str, Text] = {"limit": _paging_value("limit", pager.size)} if pager.size is not None else {}
        if strategy and strategy.placeholder:
            paging[strategy.placeholder] = _paging_value(strategy.placeholder, position.marker)
        if not HEADER_NAME.fullmatch(template.method):
            raise ProfileError(f"{template.method[:40]!r} is not an HTTP method.")

        headers, secret_headers = self._headers([(n, template.filled(value, paging)) for n, value in template.headers])
        parameters = [(name, template.filled(value, paging)) for name, value in template.parameters]
        for name, text in parameters:
            if all(piece.origin is Origin.FILE for piece in text) and holds_credential(name, plain(text)):
                self._secrets.add(plain(text))
        stated = _CONTENT_TYPES.get(template.content_type.lower(), template.content_type)
        stated = stated or headers.get("content-type", ("", ""))[1]
        body, content_type = None, stated if template.states_content_type else ""
        if template.body:
            body, content_type = self._body(stated, paging)
        elif parameters and template.method not in ("GET", "HEAD", "DELETE"):
            body, content_type, parameters = "&".join(_pairs(parameters)), _CONTENT_TYPES["form"], []
        custom = plain(self._option("customheaders") or ())
        for name, value in (("Content-Type", content_type), ("Accept", _ACCEPT.get(format_name))):
            is_stated = name == "Content-Type" and stated
            if value and (is_stated or not re.search(rf"(?im)^\s*{name}\s*:", custom)):
                headers.setdefault(name.lower(), (name, encoding.encode_header(name, literal(value)) or ""))
        url = self._url(template.filled(template.uri, paging), parameters, pager, position)
        data = None if body is None else body.encode(errors="replace")
        return Request(template.method, url, tuple(headers.values()), data, self._trail.origins, secret_headers)

    def _url(self, uri: Text, parameters: Named, pager: Pager, position: Position) -> str:
        trail, strategy = self._trail, pager.strategy
        address = encoding.encode_address(uri)
        url = resolve_link(trail.last_url, address.url) if address.given else address.url.strip()
        if (origin := origin_of(url)) is None:
            raise OptionError(f"{url!r} is not an http(s) address.")
        if address.fixed:
            trail.origins |= {origin}
            secret_parameters = _pairs([(name, value) for name, value in parameters if any(p.secret for p in value)])
            in_query = [pair for pair in query_pairs(url) if self._secrets.found_in(pair.partition("=")[2])]
            trail.credentials[origin] = list(dict.fromkeys([*address.secret_pairs, *in_query, *secret_parameters]))
        is_link = strategy is not None and strategy.placeholder is None and position.marker is not None
        if is_link or address.given:
            url = str(position.marker) if is_link else url
            return with_pairs(url, trail.credentials.get(origin_of(url), []))
        if self._call.filtered:
            parameters = [*parameters, *self._binding.query]
        if pager.size_param and pager.size is not None:
            parameters = [*parameters, (pager.size_param, literal(str(pager.size)))]
        url = with_pairs(url, _pairs(parameters))
        if strategy and strategy.param and position.marker is not None:
            url = with_pairs(url, _pairs([(strategy.param, literal(str(position.marker)))]), replace=True)
        return url

    def _headers(self, given: Named) -> tuple[dict[str, tuple[str, str]], frozenset[str]]:
        headers: dict[str, tuple[str, str]] = {}
        secret = set()
        for name, text in given:
            if not HEADER_NAME.fullmatch(name):
                raise ProfileError(f"{name!r} is not a header's name.")
            if (value := encoding.encode_header(name, text)) is None:
                continue
            headers[name.lower()] = (name, value)
            is_paging = any(piece.form is Form.LINK or piece.name == "cursor" for piece in text)
            if is_named := is_secret_header(name) and not is_paging:
                self._secrets.add_sent(value.rpartition(" ")[2])
            # Whatever its name, what an earlier reply gave for a header may well be a token.
            if is_named or any(piece.secret or (piece.replied and not is_paging) for piece in text):
                secret.add(name.lower())
        return headers, frozenset(secret)

    def _body(self, stated: str, paging: Mapping[str, Text]) -> tuple[str, str]:
        """The body, and its content type."""
        template = self._template
        if "graphql" in stated.lower() and "json" not in stated.lower():
            return encoding.encode_plain(template.body), stated
        body = template.filled(template.body, paging, in_body=True)
        outline = with_holes(body).strip()
        # A body that is one value and nothing else has no place to be encoded for.
        if outline == HOLE:
            text = encoding.encode_plain(without_margins(body))
            return text, stated or _CONTENT_TYPES[_body_kind("", text.strip())]
        kind = _body_kind(stated.lower(), outline)
        return _ENCODERS[kind](body), stated or _CONTENT_TYPES[kind]


def _paging_value(name: str, marker: object) -> Text:
    if marker is None:
        return not_yet(name)
    return (Piece(str(marker), Origin.DATA, name, bare=isinstance(marker, JsonText) or not isinstance(marker, str)),)


def _pairs(parameters: Named) -> list[str]:
    encoded = ((name, encoding.encode_parameter(value)) for name, value in parameters)
    return [f"{parameter_name(name)}={value}" for name, value in encoded if value is not None]


def _body_kind(content_type: str, outline: str) -> str:
    if "json" in content_type or outline.startswith(("{", "[")):
        return "json"
    if "xml" in content_type or outline.startswith("<"):
        return "xml"
    return "form" if "urlencoded" in content_type or (not content_type and "=" in outline) else "text"

"""Builds a call's requests from what the script set, what WHERE gave, and where paging stands."""

import base64
import re
from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl

from apivtab.errors import MissingInput, NotSupportedError, OptionError, ProfileError
from apivtab.http import Request
from apivtab.paging import Pager, Position, read_pager
from apivtab.paging.strategies import resolve_link
from apivtab.profile import Endpoint
from apivtab.profile.endpoint import PAGING_NAMES
from apivtab.scan.binding import Binding
from apivtab.script.host import Call
from apivtab.script.items import slots
from apivtab.script.names import CONNECTION, INPUT
from apivtab.script.placeholders import fill, find_placeholders
from apivtab.values import encoding
from apivtab.values.secrets import Secrets, sounds_secret
from apivtab.values.text import (
    Form,
    Origin,
    Piece,
    Text,
    first_unset,
    is_unset,
    literal,
    not_yet,
    plain,
    unset,
    with_holes,
)
from apivtab.values.urls import origin_of, parameter_name, with_pairs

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
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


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
        self._check_names()
        self._uri_option = None if self._setting("uri") else option("uri")
        self._uri = self._setting("uri") or _as_template(self._uri_option)
        if not self._uri:
            absent = first_unset(call.settings.get("uri", ()))
            raise MissingInput("there is no address.", absent.name if absent else f"{CONNECTION}.uri")
        self._body = self._setting("data") or _as_template(self._fallback("body"))
        self._headers = self._paired("header:name", "header:value")
        self._parameters = self._paired("paramname", "paramvalue")
        self.settings = {name: text for name, value in call.settings.items() if (text := plain(value).strip())}

    def pager(self, settings: Mapping[str, str]) -> Pager:
        texts = (self._uri, self._body, *(value for _, value in (*self._headers, *self._parameters)))
        names = {found.name for text in texts for found in find_placeholders(with_holes(text), PAGING_NAMES)}
        names -= {c.parameter.name for c in self._endpoint.columns if c.parameter and c.parameter.as_input}
        literals = dict(parse_qsl(with_holes(self._uri).partition("?")[2]))
        if "limit" in names and "pagesize" not in settings and (size := self._option("limit")):
            settings = {**settings, "pagesize": plain(size)}
        return read_pager(settings, names, literals, scripted=self._endpoint.usage.pages_itself and self._call.primary)

    def local_file(self) -> tuple[str, Origin] | None:
        """The path, and the least trusted of those who wrote it, if the address is no web address."""
        uri = fill(self._uri, lambda name: self._value(name, {}))
        path = plain(uri).strip()
        scheme = re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://", path)
        from_data = any(piece.origin >= Origin.DATA for piece in uri[:1] + tuple(p for p in uri if p.text)[:1])
        if from_data or (scheme and scheme[1].lower() in ("http", "https")):
            return None
        if scheme and scheme[1].lower() != "file":
            raise NotSupportedError(
                f"{self._call.place}: {scheme[1]}:// addresses are not supported. Use http(s) or a local file."
            )
        if absent := first_unset(uri):
            raise MissingInput(f"{absent.name} has no value.", absent.name)
        return path, max(piece.origin for piece in (*uri, *(self._uri_option or ())))

    def at(self, pager: Pager, position: Position, format_name: str) -> Request:
        strategy = pager.strategy
        paging: dict[str, Text] = {"limit": _paging_value("limit", pager.size)} if pager.size is not None else {}
        if strategy and strategy.placeholder:
            paging[strategy.placeholder] = _paging_value(strategy.placeholder, position.marker)

        def filled(text: Text, known: frozenset[str] | None = None) -> Text:
            text = fill(text, lambda name: self._value(name, paging), known)
            for piece in text:
                if piece.secret and piece.name != "user":
                    self._secrets.add(piece.text)
            return text

        method = (plain(self._setting("method") or self._fallback("method") or ()).strip() or "GET").upper()
        if not _TOKEN.fullmatch(method):
            raise ProfileError(f"{method!r} is not an HTTP method.")
        headers, secret_headers = self._encoded_headers([(name, filled(value)) for name, value in self._headers])
        given = [(name, filled(value)) for name, value in self._parameters]
        as_form = method not in ("GET", "HEAD", "DELETE") and not self._body and bool(given)
        body, content_type = self._encoded_body(filled, headers)
        if as_form:
            body, content_type = "&".join(_pairs(given)), _CONTENT_TYPES["form"]
        if body is not None:
            headers.setdefault("content-type", ("Content-Type", content_type))
        if format_name in _ACCEPT and not re.search(r"(?im)^\s*accept\s*:", plain(self._option("customheaders") or ())):
            headers.setdefault("accept", ("Accept", _ACCEPT[format_name]))
        url = self._url(filled(self._uri), [] if as_form else given, pager, position)
        data = None if body is None else body.encode(errors="replace")
        return Request(method, url, tuple(headers.values()), data, self._trail.origins, secret_headers)

    def _url(self, uri: Text, parameters: list[tuple[str, Text]], pager: Pager, position: Position) -> str:
        trail, strategy = self._trail, pager.strategy
        address = encoding.encode_address(uri)
        url = resolve_link(trail.last_url, address.url) if address.given else address.url.strip()
        if (origin := origin_of(url)) is None:
            raise OptionError(f"{url!r} is not an http(s) address.")
        if address.fixed:
            trail.origins |= {origin}
            secret_parameters = _pairs([(name, value) for name, value in parameters if any(p.secret for p in value)])
            in_query = [
                pair for pair in url.partition("?")[2].split("&") if self._secrets.found_in(pair.partition("=")[2])
            ]
            trail.credentials[origin] = list(dict.fromkeys([*address.secret_pairs, *in_query, *secret_parameters]))
        is_link = strategy is not None and strategy.placeholder is None and position.marker is not None
        if is_link or address.given:
            url = str(position.marker) if is_link else url
            return with_pairs(url, trail.credentials.get(origin_of(url), []))
        if self._call.primary:
            parameters = [*parameters, *self._binding.query]
        if pager.size_param and pager.size is not None:
            parameters = [*parameters, (pager.size_param, literal(str(pager.size)))]
        url = with_pairs(url, _pairs(parameters))
        if strategy and strategy.param and position.marker is not None:
            url = with_pairs(url, _pairs([(strategy.param, literal(str(position.marker)))]), replace=True)
        return url

    def _encoded_headers(self, given: list[tuple[str, Text]]) -> tuple[dict[str, tuple[str, str]], frozenset[str]]:
        headers: dict[str, tuple[str, str]] = {}
        secret = set()
        for name, text in [*given, *self._script_login()]:
            if not _TOKEN.fullmatch(name):
                raise ProfileError(f"{name!r} is not a header's name.")
            if (value := encoding.encode_header(name, text)) is None:
                continue
            headers[name.lower()] = (name, value)
            is_paging = any(piece.form is Form.LINK or piece.name == "cursor" for piece in text)
            if any(piece.secret for piece in text) or (sounds_secret(name) and not is_paging):
                secret.add(name.lower())
                self._secrets.add(value.rpartition(" ")[2] if sounds_secret(name) else "")
        return headers, frozenset(secret)

    def _script_login(self) -> list[tuple[str, Text]]:
        scheme = self.settings.get(
            "authscheme", "basic" if {"user", "password"} <= self.settings.keys() else "none"
        ).lower()
        if scheme == "basic" and "user" in self.settings:
            password = plain(self._setting("password"))
            self._secrets.add(password)
            credentials = base64.b64encode(f"{self.settings['user']}:{password}".encode()).decode()
            return [("Authorization", (Piece("Basic "), Piece(credentials, Origin.OPTION, "password", secret=True)))]
        if scheme not in ("none", plain(self._option("authscheme") or ()).lower()):
            raise ProfileError(
                f"a script can set AuthScheme to Basic, with User and Password. Give {scheme} as a connection option."
            )
        return []

    def _encoded_body(
        self, filled: Callable[[Text, frozenset[str] | None], Text], headers: Mapping[str, tuple[str, str]]
    ) -> tuple[str | None, str]:
        if not self._body:
            return None, ""
        stated = plain(self._setting("contenttype") or self._fallback("contenttype") or ()).strip()
        stated = _CONTENT_TYPES.get(stated.lower()) or stated or headers.get("content-type", ("", ""))[1]
        outline = with_holes(self._body).lstrip()
        if "graphql" in stated.lower() and "json" not in stated.lower():
            return encoding.encode_plain(self._body), stated
        body = filled(self._body, self._endpoint.known_names)
        kind = _body_kind(stated.lower(), with_holes(body).strip() or outline)
        # A body that is one value and nothing else has no place to be encoded for.
        is_whole = len([piece for piece in body if piece.text.strip()]) == 1 and with_holes(body).strip() == "\0"
        encoded = plain(body) if is_whole else _ENCODERS[kind](body)
        if is_whole and not stated:
            kind = _body_kind("", encoded.strip())
        return encoded, encoding.encode_header("Content-Type", literal(stated or _CONTENT_TYPES[kind])) or ""

    def _value(self, name: str, paging: Mapping[str, Text]) -> Text:
        """What `{name}` stands for."""
        value = self._binding.inputs.get(name) or paging.get(name)
        parameters = {c.parameter.name: c.parameter for c in self._endpoint.columns if c.parameter}
        if value is None and (name not in parameters or parameters[name].as_option or self._is_closed(name)):
            value = self._option(name)
        return value or unset(f"{INPUT if name in parameters else CONNECTION}.{name}")

    def _is_closed(self, name: str) -> bool:
        """An input named like a secret option takes that option, which is never shown as its value."""
        return name in self._endpoint.usage.inputs and sounds_secret(name)

    def _setting(self, name: str) -> Text:
        value = self._call.settings.get(name, ())
        return () if is_unset(value) or not (plain(value).strip() or first_unset(value)) else value

    def _fallback(self, name: str) -> Text | None:
        """An option that stands in for a setting, unless the script has its own use for it."""
        return self._option(name) if self._call.primary and name not in self._endpoint.usage.options_read else None

    def _paired(self, names_stem: str, values_stem: str) -> list[tuple[str, Text]]:
        names, values = slots(self._call.settings, names_stem), slots(self._call.settings, values_stem)
        if values.keys() - names.keys():
            raise ProfileError(
                f"{values_stem}#{min(values.keys() - names.keys())} has no {names_stem} of the same number."
            )
        return [
            (plain(name).strip(), values[slot])
            for slot, name in names.items()
            if slot in values and plain(name).strip()
        ]

    def _check_names(self) -> None:
        """Only an optional name may be left out of a request. A typing error or a reply's missing field may not."""
        usage = self._endpoint.usage
        for setting, value in self._call.settings.items():
            if setting.partition("#")[0] not in ("uri", "data", "paramvalue", "header:value"):
                continue
            for name in (piece.name for piece in value if piece.origin is Origin.UNSET):
                attr = name.rpartition(".")[2]
                from_reply = attr in usage.mapped or (attr in usage.columns and attr not in usage.inputs_read)
                if not name.startswith((INPUT, CONNECTION)) and (
                    name in usage.unknown or (from_reply and attr not in usage.assigned)
                ):
                    raise MissingInput(f"{name} has no value.", name)


def _as_template(option: Text | None) -> Text:
    """The `URI` and `Body` options stand where the file's text would, so they may hold placeholders."""
    return tuple(Piece(piece.text) if piece.origin < Origin.DATA else piece for piece in option or ())


def _paging_value(name: str, marker: object) -> Text:
    return (
        not_yet(name) if marker is None else (Piece(str(marker), Origin.DATA, name, bare=not isinstance(marker, str)),)
    )


def _pairs(parameters: list[tuple[str, Text]]) -> list[str]:
    encoded = ((name, encoding.encode_parameter(value)) for name, value in parameters)
    return [f"{parameter_name(name)}={value}" for name, value in encoded if value is not None]


def _body_kind(content_type: str, outline: str) -> str:
    if "json" in content_type or outline.startswith(("{", "[")):
        return "json"
    if "xml" in content_type or outline.startswith("<"):
        return "xml"
    return "form" if "urlencoded" in content_type or (not content_type and "=" in outline) else "text"

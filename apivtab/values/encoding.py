"""Encoding each value once, for the place where it lands: an address, a header or a body."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

from apivtab.errors import DataError, MissingInput
from apivtab.values.text import (
    HOLE,
    Form,
    Origin,
    Piece,
    Text,
    is_unset,
    plain,
    refiller,
    sliced,
    with_holes,
)

_ABSOLUTE = re.compile(r"https?://", re.IGNORECASE)
_AUTHORITY = re.compile(r"[a-zA-Z]+://[^/?#]*")
_HOST_PART = re.compile(r"[A-Za-z0-9.-]+")
_STRING_LITERAL = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_JSON_STRING = re.compile(r'"(?:\\.|[^"\\])*"', re.DOTALL)
_XML_PLACE = re.compile(r"<!\[CDATA\[.*?\]\]>|<[^>]*>|[^<]+", re.DOTALL)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;", "\r": "&#13;"})
_LINK = "the next link"
_URL_SYNTAX = "!$%&'()*+,/:;=?@[]"


class Address(NamedTuple):
    url: str
    fixed: bool  # Nothing from a statement or a reply chose its origin.
    given: bool  # It is a link from a reply, to be followed as it is.
    secret_pairs: tuple[str, ...] = ()


def encode_address(text: Text) -> Address:
    opened = tuple(_with_links_opened(list(text)))
    path, query = _split_at_query(opened)
    base = _encode_path(path)
    pairs = list(_encode_pairs(query))
    authority = _AUTHORITY.match(plain(path))
    deciding = sliced(path, 0, authority.end()) if authority else path
    return Address(
        url=f"{base}?{'&'.join(pair for pair, _ in pairs)}" if pairs else base,
        fixed=all(piece.origin < Origin.DATA for piece in deciding),
        given=any(piece.form is Form.RAW and piece.name == _LINK for piece in opened),
        secret_pairs=tuple(pair for pair, secret in pairs if secret),
    )


def encode_form(text: Text) -> str:
    return "&".join(pair for pair, _ in _encode_pairs(text))


def encode_parameter(text: Text) -> str | None:
    """One whole query or form value, the file's own part of it too; None if it is unset."""
    if is_unset(text):
        return None
    _keep_quotes_closed(text)
    return _encode_query_part(text)


def encode_header(name: str, text: Text) -> str | None:
    if is_unset(text):
        return None
    _require(text)
    _keep_quotes_closed(text)
    value = plain(text).strip(" \t")
    if re.search(r"[\r\n\0]", value):
        raise DataError(f"the value for the header {name} holds a line break, which a header cannot carry.")
    return value


def encode_json(text: Text) -> str:
    encoded = []
    for part, is_string in _regions(text, _JSON_STRING):
        if not is_string:
            encoded += [_json_value(piece) for piece in part]
        elif is_unset(inside := tuple(piece for piece in part if piece != Piece('"'))):
            encoded.append("null")
        else:
            _require(inside)
            _keep_quotes_closed(_inside_quotes(part), lambda own: own.replace('\\"', '"'))
            encoded += [piece.text if _is_final(piece, Form.JSON_ESCAPED) else _json_text(piece.text) for piece in part]
    return "".join(encoded)


def encode_xml(text: Text) -> str:
    encoded = []
    for part, _ in _regions(text, _XML_PLACE):
        if is_unset(part):
            continue
        _require(part)
        place = with_holes(part)
        if not place.startswith("<") or place.startswith("<!["):
            _keep_quotes_closed(part)
        encoded += [piece.text if _is_final(piece) else _xml_text(piece, place) for piece in part]
    return "".join(encoded)


def encode_plain(text: Text) -> str:
    """A body in some other language: only its quotes can be protected."""
    _require(text)
    _keep_quotes_closed(text)
    return plain(text)


def _with_links_opened(pieces: list[Piece]) -> list[Piece]:
    """Marks the values that are addresses themselves, so that their slashes and queries count as syntax."""
    before = ""
    for index, piece in enumerate(pieces):
        if piece.origin is Origin.DATA:
            is_last = index == len(pieces) - 1
            if piece.form is Form.LINK and (not before or _continues(before, piece.text, is_last)):
                text = piece.text[1:] if before.endswith("/") and piece.text.startswith("/") else piece.text
                pieces[index] = piece._replace(text=text, form=Form.RAW, name=_LINK)
            elif not before:
                if not _ABSOLUTE.match(piece.text):
                    raise DataError(
                        f"{piece.name or 'a value'} is used as the address, so it must start with http(s)://."
                    )
                pieces[index] = piece._replace(form=Form.RAW)
        before += piece.text
    return pieces


def _continues(before: str, link: str, is_last: bool) -> bool:
    """Whether a reply's value is the rest of the address, as `https://host[next]` means, and not a cursor."""
    if "?" in before:
        return before[-1] in "?&" and "=" in link.rstrip("=")
    return (link.startswith("/") and not before.endswith("=")) or (is_last and "?" in link)


def _is_final(piece: Piece, *done: Form) -> bool:
    return piece.origin is Origin.FILE or piece.form is Form.RAW or piece.form in done


def _split_at_query(text: Text) -> tuple[Text, Text]:
    """Splits at the first "?" that is syntax: one that the file or the operator wrote."""
    for index, piece in enumerate(text):
        if _is_path_syntax(piece) and "?" in piece.text:
            head, _, tail = piece.text.partition("?")
            return (*text[:index], piece._replace(text=head)), (piece._replace(text=tail), *text[index + 1 :])
    return text, ()


def _is_path_syntax(piece: Piece) -> bool:
    return piece.origin < Origin.DATA or piece.form is Form.RAW


def _encode_path(path: Text) -> str:
    _require(path)
    _keep_quotes_closed(path, unquote)
    url = ""
    value_spans = []
    for piece in path:
        if piece.origin is Origin.UNSET:
            continue
        if _is_path_syntax(piece):
            url += _url_syntax(piece.text.partition("#")[0]) if url else _url_start(piece.text)
        elif _AUTHORITY.fullmatch(url):
            if not _HOST_PART.fullmatch(piece.text):
                raise DataError(f"{piece.name} is part of the host name, so it may hold letters, digits, . and - only.")
            url += piece.text
        else:
            value_spans.append((len(url), piece))
            url += piece.text if piece.form is Form.URL_ENCODED else _url_data(piece.text)
    for start, piece in value_spans:
        segment = url[url.rfind("/", 0, start) + 1 :].partition("/")[0]
        if unquote(segment) in ("", ".", ".."):
            raise DataError(f"{piece.name} is {piece.text!r}, which as a path segment would name another resource.")
    return url


def _encode_pairs(query: Text) -> Iterator[tuple[str, bool]]:
    """Each encoded `name=value`, and whether it holds a secret. A pair whose whole value is unset is left out."""
    pairs: list[list[list[Piece]]] = [[[]]]
    for piece in query:
        in_name = len(pairs[-1]) == 1
        # An option that stands where a name would is a run of parameters; after an "=" it is one value.
        if not (_is_final(piece) or (in_name and piece.origin < Origin.DATA and piece.form is Form.PLAIN)):
            pairs[-1][-1].append(piece)
            continue
        for run in filter(None, re.split("([&=])", piece.text)):
            if run == "&":
                pairs.append([[]])
            elif run == "=" and len(pairs[-1]) == 1:
                pairs[-1].append([])
            else:
                pairs[-1][-1].append(piece._replace(text=run, form=Form.RAW))
    for pair in pairs:
        sides = [tuple(side) for side in pair]
        if sides != [()] and not is_unset(sides[-1]):
            _keep_quotes_closed(sides[-1], unquote)
            yield "=".join(map(_encode_query_part, sides)), any(piece.secret for piece in sides[-1])


def _encode_query_part(text: Text) -> str:
    _require(text)
    done = (Form.URL_ENCODED, Form.RAW)
    return "".join(_url_syntax(piece.text) if piece.form in done else _url_data(piece.text) for piece in text)


def _url_start(text: str) -> str:
    """The host is left for the transport, which knows how to spell a name outside ASCII."""
    end = authority.end() if (authority := _AUTHORITY.match(text)) else 0
    return text[:end] + _url_syntax(text[end:].partition("#")[0])


def _url_syntax(text: str) -> str:
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text), safe=_URL_SYNTAX, errors="replace")


def _url_data(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _require(text: Text) -> None:
    for piece in text:
        if piece.origin is Origin.UNSET and piece.form is not Form.LINK:
            raise MissingInput(f"{piece.name} has no value.", piece.name)


def _regions(text: Text, pattern: re.Pattern[str]) -> Iterator[tuple[Text, bool]]:
    """Cuts the text where the file's own characters match the pattern; says of each part whether it matched."""
    outline = with_holes(text)
    refilled = refiller(text)
    position = 0
    for match in pattern.finditer(outline):
        yield refilled(outline[position : match.start()]), False
        yield refilled(match[0]), True
        position = match.end()
    yield refilled(outline[position:]), False


def _inside_quotes(string: Text) -> Text:
    return sliced(string, 1, len(plain(string)) - 1)


def _keep_quotes_closed(text: Text, decode: Callable[[str], str] = str) -> None:
    """In `name eq '{x}'` we cannot know how the API escapes a quote, so a value that holds one is refused."""
    if not any(piece.origin is Origin.DATA and re.search(r"['\"\\]|%2[27]|%5C", piece.text) for piece in text):
        return
    decoded = tuple(Piece(decode(piece.text)) if piece.origin is Origin.FILE else piece for piece in text)
    for part, is_literal in _regions(decoded, _STRING_LITERAL):
        for piece in part if is_literal else ():
            value = unquote(piece.text) if piece.form is Form.URL_ENCODED else piece.text
            if piece.form is Form.JSON_ESCAPED and decode is str and part[0].text[0] == '"':
                continue
            closes = part[0].text[0] in value or (len(value) - len(value.rstrip("\\"))) % 2
            if closes and piece.origin is Origin.DATA and piece.form is not Form.RAW:
                raise DataError(
                    f"the value of {piece.name} would close a quote that the profile opened. In the profile, drop "
                    "those quotes and write the value with | quote(sql) or | quote(backslash)."
                )


def _json_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _json_value(piece: Piece) -> str:
    if piece.origin is Origin.UNSET:
        return "null"
    if piece.bare or _is_final(piece):
        return piece.text
    return f'"{piece.text if piece.form is Form.JSON_ESCAPED else _json_text(piece.text)}"'


def _xml_text(piece: Piece, place: str) -> str:
    if _NOT_IN_XML.search(piece.text):
        raise DataError(f"the value of {piece.name} holds a control character, which XML cannot carry.")
    if place.startswith("<!["):
        return f"]]>{piece.text.translate(_XML_ESCAPES)}<![CDATA["
    if not place.startswith("<"):
        return piece.text.translate(_XML_ESCAPES)
    if HOLE in _STRING_LITERAL.sub("", place) and not re.fullmatch(r"[\w.:-]+", piece.text):
        raise DataError(f"the value of {piece.name} is used as an XML name, and {piece.text!r} is not one.")
    return piece.text.translate(_XML_ESCAPES).replace("\n", "&#10;").replace("\t", "&#9;")

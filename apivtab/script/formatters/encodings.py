"""Escapes and encodings. A value that one of them has escaped is not escaped again where it lands."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote, unquote_plus

from apivtab.errors import ProfileError
from apivtab.script.formatters.base import Formatter, on_text
from apivtab.values.text import Form, Origin, Piece, Text, derived, plain

_BRACED = re.compile(r"(\{[^\W\d][\w.@-]*\})")


def _escaping(escape: Callable[[str], str], form: Form) -> Formatter:
    def escaped(piece: Piece) -> Iterator[Piece]:
        if piece.origin is not Origin.FILE:
            yield piece._replace(text=escape(piece.text), form=form)
            return
        # A `{name}` is filled later, and its value is encoded then.
        for index, run in enumerate(_BRACED.split(piece.text)):
            yield Piece(run if index % 2 else escape(run))

    return Formatter(
        lambda value, *_: tuple(new for piece in value for new in escaped(piece) if new != Piece("")), 0, 1
    )


def _quote(value: Text, style: Text = ()) -> Text:
    text = plain(value)
    match plain(style).lower():
        case "sql" | "":
            quoted = "'" + text.replace("'", "''") + "'"
        case "backslash":
            quoted = json.dumps(text, ensure_ascii=False)
        case other:
            raise ProfileError(f"quote({other}) is not a quoting style. Use quote(sql) or quote(backslash).")
    return (derived(quoted, value)[0]._replace(form=Form.QUOTED),)


def _guid(*_: Text) -> Text:
    from uuid import uuid4

    return derived(str(uuid4()), ())


FORMATTERS = {
    "urlencode": _escaping(lambda text: quote(text, safe="", errors="replace"), Form.URL_ENCODED),
    "jsonescape": _escaping(lambda text: json.dumps(text, ensure_ascii=False)[1:-1], Form.JSON_ESCAPED),
    "raw": _escaping(str, Form.RAW),
    "quote": Formatter(_quote, 0, 1),
    "urldecode": on_text(unquote_plus),
    "base64encode": on_text(lambda text: base64.b64encode(text.encode()).decode()),
    "base64decode": on_text(lambda text: base64.b64decode(text).decode()),
    "guid": Formatter(_guid, 0, 1, takes_unset=True),
}

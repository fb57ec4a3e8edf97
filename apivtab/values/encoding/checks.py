"""What holds wherever a value lands: it has been given, and it closes no quote that the file opened."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

from apivtab.errors import DataError, MissingInput
from apivtab.values.text import HOLE, Form, Origin, Piece, Text, refiller, with_holes

STRING_LITERAL = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


def is_final(piece: Piece, *done: Form) -> bool:
    return piece.origin is Origin.FILE or piece.form is Form.RAW or piece.form in done


def require(text: Text) -> None:
    for piece in text:
        if piece.origin is Origin.UNSET and piece.form is not Form.LINK:
            raise MissingInput(f"{piece.name} has no value.", piece.name)


def regions(text: Text, pattern: re.Pattern[str]) -> Iterator[tuple[Text, bool]]:
    """Cuts the text where the file's own characters match the pattern; says of each part whether it matched."""
    outline = with_holes(text)
    refilled = refiller(text)
    position = 0
    for match in pattern.finditer(outline):
        yield refilled(outline[position : match.start()]), False
        yield refilled(match[0]), True
        position = match.end()
    yield refilled(outline[position:]), False


def keep_quotes_closed(text: Text, decode: Callable[[str], str] = str) -> None:
    """In `name eq '{x}'` we cannot know how the API escapes a quote, so a value that holds one is refused."""
    if not any(piece.origin is Origin.DATA and re.search(r"['\"\\]|%2[27]|%5C", piece.text) for piece in text):
        return
    decoded = tuple(
        Piece(decode(piece.text).replace(HOLE, " ")) if piece.origin is Origin.FILE else piece for piece in text
    )
    for part, is_literal in regions(decoded, STRING_LITERAL):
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

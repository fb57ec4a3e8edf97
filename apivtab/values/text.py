"""Text that remembers where each of its pieces came from, so that it can be encoded once, where it lands."""

import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple


class Origin(IntEnum):
    """Who wrote a piece, from the most trusted to the least."""

    FILE = 0
    PROFILE_OPTION = 1
    OPTION = 2
    SQL_OPTION = 3
    DATA = 4  # From a statement or a reply.
    UNSET = 5  # The place of a name that has no value.


class Form(IntEnum):
    """What the file has already done to a piece."""

    PLAIN = 0
    URL_ENCODED = 1
    JSON_ESCAPED = 2
    QUOTED = 3
    RAW = 4
    LINK = 5  # A reply's value on its way to the next page: it may be a relative address.


class Piece(NamedTuple):
    text: str
    origin: Origin = Origin.FILE
    name: str = ""  # The input, option or variable that it stands for.
    bare: bool = False  # A number or boolean: JSON takes it without quotes.
    secret: bool = False
    form: Form = Form.PLAIN

    def __repr__(self) -> str:
        return f"Piece({'***' if self.secret else self.text!r}, {self.origin.name})"


Text = tuple[Piece, ...]

# Stands for a value while the file's own text around it is examined. RSD files cannot hold it.
HOLE = "\0"
_JSON_SCALAR = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false")


def literal(text: str) -> Text:
    return (Piece(text),)


def unset(name: str) -> Text:
    return (Piece("", Origin.UNSET, name),)


def not_yet(name: str) -> Text:
    """Paging state on the first page: left out where it can be, and empty elsewhere."""
    return (Piece("", Origin.UNSET, name, form=Form.LINK),)


def looks_bare(text: str) -> bool:
    return _JSON_SCALAR.fullmatch(text) is not None


def plain(text: Text) -> str:
    return text[0].text if len(text) == 1 else "".join([piece.text for piece in text])


def is_unset(text: Text) -> bool:
    return bool(text) and all(piece.origin is Origin.UNSET for piece in text)


def first_unset(text: Text) -> Piece | None:
    return next((piece for piece in text if piece.origin is Origin.UNSET), None)


def derived(result: str, sources: Iterable[Piece], *, bare: bool = False) -> Text:
    """A computed value: no more trusted than anything that went into it, and secret if any of that was."""
    known = [piece for piece in sources if piece.origin is not Origin.UNSET]
    least_trusted = max(known, key=lambda piece: piece.origin, default=Piece(""))
    form = Form.LINK if least_trusted.form is Form.LINK else Form.PLAIN
    return (Piece(result, least_trusted.origin, least_trusted.name, bare, any(p.secret for p in known), form),)


def sliced(text: Text, start: int, end: int) -> Text:
    """The characters from `start` to `end`, each still with its origin."""
    kept = []
    for piece in text:
        if part := piece.text[max(start, 0) : max(end, 0)]:
            kept.append(piece if part == piece.text else piece._replace(text=part, bare=looks_bare(part)))
        start -= len(piece.text)
        end -= len(piece.text)
    return tuple(kept)


def with_holes(text: Text) -> str:
    """The file's own characters, with one HOLE for each other piece."""
    return "".join([piece.text if piece.origin is Origin.FILE else HOLE for piece in text])


def refiller(text: Text) -> Callable[[str], Text]:
    """Undoes `with_holes` for one stretch of the outline after another."""
    values = (piece for piece in text if piece.origin is not Origin.FILE)
    return lambda part: tuple(
        [next(values) if run == HOLE else Piece(run) for run in re.split(f"({HOLE})", part) if run]
    )

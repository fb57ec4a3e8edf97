"""Turning a whole column of nodes into SQLite's values, a page at a time."""

import re
from collections.abc import Callable
from types import NoneType
from typing import Any

import msgspec

from apivtab.documents.instants import instants_reader
from apivtab.documents.shape import Field, Row
from apivtab.values.types import DOUBLE_DIGITS, MAX_INTEGER, MIN_INTEGER, SqlValue, ValueType, text_reader

Convert = Callable[[list[Any]], list[Any]]
BOOLEANS = {True: 1, False: 0, None: None}

_encode = msgspec.json.Encoder().encode
_decode_integers = msgspec.json.Decoder(list[int]).decode
_decode_floats = msgspec.json.Decoder(list[float]).decode


def as_rows(size: int, columns: list[list[Any]]) -> list[Row]:
    return list(zip(*columns, strict=True)) if columns else [()] * size


def json_text(node: object) -> str | None:
    """A string's own text; anything else as JSON, with numbers as they were written."""
    return node if node is None or type(node) is str else _encode(node).decode()


def from_json(field: Field) -> Convert:
    """For decoded JSON, in which a number with a point or an exponent is a `msgspec.Raw`."""
    name, convert = field.kind.name, _from_texts(field.kind)
    if field.aggregate:
        return lambda nodes: convert([None if node is None else _encode(node).decode() for node in nodes])

    def column(nodes: list[Any]) -> list[Any]:
        types = set(map(type, nodes)) - {NoneType}
        if types <= {str}:
            return convert(nodes)
        if types == {bool} and name == "boolean":
            return [BOOLEANS[node] for node in nodes]
        if types == {int} and name == "integer" and _fit_64_bits([node for node in nodes if node]):
            return nodes
        if types <= {int, msgspec.Raw} and NoneType not in map(type, nodes):
            return convert(_encode(nodes).decode()[1:-1].split(","))
        return convert([node if node is None or type(node) is str else _encode(node).decode() for node in nodes])

    return column


def from_markup(kind: ValueType) -> Convert:
    """For XML and CSV, which have no null: where a number or a date belongs, empty text is a missing value."""
    convert = _from_texts(kind)
    if kind.name == "string":
        return convert

    def column(texts: list[Any]) -> list[Any]:
        if not all(texts) or any(map(str.isspace, texts)):
            texts = [text if text and not text.isspace() else None for text in texts]
        return convert(texts)

    return column


def _also_with_slashes(read: Callable[[str], SqlValue]) -> Callable[[str], SqlValue]:
    """2020/01/07 has one meaning only, and as text it would sort after every ISO date of its year."""

    def read_either(text: str) -> SqlValue:
        value = read(text)
        if value is not text or not re.match(r"\d{4}/\d\d/", text):
            return value
        dashed = text.replace("/", "-", 2)
        return text if (value := read(dashed)) is dashed else value

    return read_either


def _from_texts(kind: ValueType) -> Convert:
    if kind.name == "string":
        return lambda texts: texts
    read = _also_with_slashes(text_reader(kind)) if kind.name in ("date", "datetime") else text_reader(kind)
    at_once = _AT_ONCE.get(kind.name) or instants_reader(kind)

    def dense(texts: list[str]) -> list[Any]:
        if (values := at_once(texts)) is not None:
            return values
        # A few odd values should not slow the rest, and most of them have a length of their own.
        lengths: dict[int, list[str]] = {}
        for text in set(texts):
            lengths.setdefault(len(text), []).append(text)
        distinct: dict[str, Any] = {}
        for group in lengths.values():
            distinct.update(zip(group, at_once(group) or map(read, group), strict=True))
        return [distinct[text] for text in texts]

    def column(texts: list[Any]) -> list[Any]:
        present = texts if all(texts) else [text for text in texts if text]
        if not present:
            return texts
        if present is texts:
            return dense(texts)
        following = iter(dense(present)).__next__
        return [text and following() for text in texts]

    return column


def _fit_64_bits(numbers: list[int]) -> bool:
    return not numbers or (min(numbers) >= MIN_INTEGER and max(numbers) <= MAX_INTEGER)


def _numbers(decode: Callable[[str], list[Any]], texts: list[str]) -> list[Any] | None:
    try:
        numbers = decode(f"[{','.join(texts)}]")
    except (msgspec.DecodeError, RecursionError):
        return None
    return numbers if len(numbers) == len(texts) else None  # "1,5" is not two numbers.


def _integers(texts: list[str]) -> list[Any] | None:
    numbers = _numbers(_decode_integers, texts)
    return numbers if numbers and _fit_64_bits(numbers) else None


def _decimals(texts: list[str]) -> list[Any] | None:
    numbers = _numbers(_decode_floats, texts)
    if not numbers or (max(map(len, texts)) <= DOUBLE_DIGITS and "e" not in "".join(texts).lower()):
        return numbers
    # A double holds any decimal that it writes back the same.
    written, read = _encode(numbers).decode()[1:-1].split(","), text_reader(ValueType("decimal"))
    return [n if text == back else read(text) for n, text, back in zip(numbers, texts, written, strict=True)]


# Each converts a column in which every text is of the usual kind, and gives None for any other.
_AT_ONCE: dict[str, Callable[[list[str]], list[Any] | None]] = {
    "integer": _integers,
    "double": lambda texts: _numbers(_decode_floats, texts),
    "decimal": _decimals,
    "boolean": lambda texts: None,
}

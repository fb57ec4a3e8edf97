"""Chooses the narrowest type that loses nothing of any value seen."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from apivtab.values.dates import parse_date
from apivtab.values.types import MAX_INTEGER, MIN_INTEGER, ValueType, converter
from apivtab.wizard.inference.trees import Number, spread
from apivtab.wizard.names import words

_INTEGER = re.compile(r"-?[1-9][0-9]{0,18}|0").fullmatch
_REAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,3})?").fullmatch
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d").fullmatch
_ISO_START = re.compile(r"\d{4}-\d\d-\d\d").match
_CLOCK = re.compile(r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d").fullmatch
_ANY_DIGIT = str.maketrans("123456789", "0" * 9)
_LABELS = {"zip", "zipcode", "postcode", "postal", "phone", "telephone", "mobile", "fax", "isbn", "version", "ean"}
_AMOUNTS = {"price", "amount", "total", "subtotal", "cost", "balance", "rate", "tax", "fee", "lat", "lng", "lon"}
_AMOUNTS |= {"latitude", "longitude"}
_MOMENTS = {"at", "on", "time", "timestamp", "ts", "date", "created", "updated", "modified", "expires", "epoch", "dt"}
# From 1995 to 2100.
_UNIX = range(790_000_000, 4_100_000_000)
_DAYS: tuple[str, ...] = (
    "dd/MM/yyyy",
    "MM/dd/yyyy",
    "dd-MM-yyyy",
    "MM-dd-yyyy",
    "dd.MM.yyyy",
    "yyyy/MM/dd",
    "yyyy.MM.dd",
)
_DAYS += ("d MMM yyyy", "d-MMM-yyyy", "MMM d, yyyy", "d MMMM yyyy", "MMMM d, yyyy")
_INSTANTS = (
    *(f"{day} {clock}" for day in _DAYS for clock in ("HH:mm:ss", "HH:mm", "h:mm:ss tt", "h:mm tt")),
    "rfc2822",
    "odata",
    "ddd MMM dd HH:mm:ss xx yyyy",
)
_as_decimal = converter(ValueType("decimal"))


class Typed(NamedTuple):
    type: str = "string"
    format: str = ""
    remark: str = ""


def type_of(name: str, values: Sequence[Any], *, all_text: bool) -> Typed:
    """`all_text` is for XML and CSV. In JSON, a number in quotes was meant as text, unless it is an amount."""
    present = [value for value in values if value is not None and not (type(value) is str and not value.strip())]
    kinds, named = set(map(type, present)), words(name)
    if not present or kinds & {dict, list}:
        return Typed()
    if kinds == {bool}:
        return Typed("boolean")
    if kinds == {int}:
        return _number(named, [str(min(present)), str(max(present))])
    texts = list(dict.fromkeys(map(str.strip, map(str, present))))
    if kinds <= {int, Number}:
        return _number(named, texts)
    if kinds != {str}:
        return Typed()
    if all_text and {text.lower() for text in texts} <= {"true", "false"}:
        return Typed("boolean")
    if all(map(_REAL, texts)):
        if _MOMENTS.intersection(named) and all(len(text) == 8 and parse_date(text, "yyyyMMdd") for text in texts):
            return Typed("date", "yyyyMMdd")
        if all_text and not _LABELS.intersection(named):
            return _number(named, texts)
        is_amount = _AMOUNTS.intersection(named[-1:]) and any("." in text for text in texts)
        return Typed("decimal") if is_amount else Typed()
    return _date(_of_each_spelling(texts)) if re.search(r"\d", texts[0]) else Typed()


def _of_each_spelling(texts: list[str]) -> list[str]:
    """Reading dates is slow. A bounded sample stands for them, with one of each layout and of each day and month."""
    odd = {(text[:5], text.translate(_ANY_DIGIT)): text for text in texts}
    return list(dict.fromkeys([*spread(texts), *odd.values()]))


def _number(named: list[str], texts: list[str]) -> Typed:
    are_whole = all(text.lstrip("-").isdigit() for text in texts)
    if are_whole and not all(_INTEGER(text) and MIN_INTEGER <= int(text) <= MAX_INTEGER for text in texts):
        return Typed()
    if are_whole and _MOMENTS.intersection(named) and named[-1] not in ("id", "by", "count", "size"):
        for format, unit in (("unix", 1), ("unixms", 1000)):
            if all(int(text) // unit in _UNIX for text in texts):
                return Typed("datetime", format)
    if are_whole:
        return Typed("integer")
    doubtful = (text for text in texts if _REAL(text) and repr(float(text)) != text)
    is_exact = all(not isinstance(_as_decimal(text), str) for text in doubtful)
    return Typed("double" if is_exact else "decimal")


def _date(texts: list[str]) -> Typed:
    if all(map(_CLOCK, texts)):
        return Typed("time")
    if all(_ISO_START(text) and parse_date(text, None) for text in texts):
        return Typed("date" if all(map(_ISO_DAY, texts)) else "datetime")
    if not re.search(r"\d{4}|/Date", texts[0]) or len(texts[0]) > 40:
        return Typed()
    for kind, patterns in (("date", _DAYS), ("datetime", _INSTANTS)):
        fitting = [pattern for pattern in patterns if all(parse_date(text, pattern) for text in texts)]
        if len(fitting) > 1 and fitting[0].startswith("dd") and fitting[1].startswith("MM"):
            return Typed(remark=f"Left as text: these dates may be {fitting[0]} or {fitting[1]}.")
        if fitting:
            return Typed(kind, fitting[0])
    return Typed()

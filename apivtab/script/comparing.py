"""How a script compares two texts: as numbers, as dates, or else as text."""

import operator
import re
from decimal import Decimal
from fnmatch import fnmatchcase

from apivtab.errors import ProfileError
from apivtab.values.dates import parse_instant

OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]{1,200}(?:\.[0-9]{0,200})?|\.[0-9]{1,200})(?:[eE][+-]?[0-9]{1,3})?\s*")


def as_number(text: str) -> Decimal | None:
    return Decimal(text.strip()) if _NUMBER.fullmatch(text) else None


def is_true(text: str) -> bool:
    return text.strip().lower() == "true"


def holds(left: str, sign: str, right: str) -> bool:
    for read in (as_number, parse_instant):
        if (first := read(left)) is not None and (second := read(right)) is not None:
            return bool(OPERATORS[sign](first, second))
    if {left.lower(), right.lower()} <= {"true", "false"}:
        left, right = left.lower(), right.lower()
    return bool(OPERATORS[sign](left, right))


def pattern_of(text: str) -> re.Pattern[str]:
    try:
        return re.compile(re.sub(r"\(\?<(?=[A-Za-z])", "(?P<", text))
    except (re.error, OverflowError, RecursionError) as error:
        raise ProfileError(f"{text!r} is not a regular expression: {error}.") from None


def matches(value: str, pattern: str, kind: str) -> bool:
    match kind.strip().lower():
        case "" | "exact":
            return value == pattern
        case "regex":
            return pattern_of(pattern).search(value) is not None
        case "glob":
            return fnmatchcase(value, pattern)
    raise ProfileError(f"{kind!r} is not a way to match. Use exact, regex or glob.")

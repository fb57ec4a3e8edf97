"""How a script compares two texts: as numbers, as dates, or else as text."""

import operator
import re
from collections.abc import Iterator
from decimal import Decimal
from fnmatch import fnmatchcase
from math import prod
from typing import TYPE_CHECKING

from apivtab.errors import ProfileError
from apivtab.script.limits import MAX_MATCH_SECONDS, MAX_PATTERN_REPEATS
from apivtab.values.dates import parse_instant

if TYPE_CHECKING:
    import regex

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


def matches_of(pattern: str, text: str) -> Iterator["regex.Match[str]"]:
    """Within a time limit, since a pattern can take longer than any query may."""
    import regex

    # Compiling writes a repeat out in full.
    repeats = [(int(found[2][:9]) or 1, bool(found[1])) for found in re.finditer(r"(\))?\{([0-9]+)", pattern)]
    of_groups = prod(count for count, is_group in repeats if is_group)
    if of_groups * max((count for count, is_group in repeats if not is_group), default=1) > MAX_PATTERN_REPEATS:
        raise ProfileError(f"a regular expression may repeat a part {MAX_PATTERN_REPEATS:,} times at most.")
    try:
        yield from regex.finditer(pattern, text, timeout=MAX_MATCH_SECONDS)
    except TimeoutError:
        raise ProfileError(f"a regular expression ran for {MAX_MATCH_SECONDS} second, the limit.") from None
    except (regex.error, OverflowError, RecursionError, MemoryError, ValueError, KeyError) as error:
        raise ProfileError(f"{pattern[:200]!r} is not a regular expression: {error}.") from None


def matches(value: str, pattern: str, kind: str) -> bool:
    match kind.strip().lower():
        case "" | "exact":
            return value == pattern
        case "regex":
            return next(matches_of(pattern, value), None) is not None
        case "glob":
            return fnmatchcase(value, pattern)
    raise ProfileError(f"{kind!r} is not a way to match. Use exact, regex or glob.")

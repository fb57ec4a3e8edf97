"""Backfills: the values of a parameter, each of which makes a part of the table that is replaced by itself."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from itertools import islice, product
from typing import NamedTuple

from apivtab.errors import ProgrammingError
from apivtab.sync.selection import Selection
from apivtab.values.dates import parse_instant
from apivtab.values.types import SqlValue, ValueType, converter

MAX_PARTS = 100_000
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_RANGE = re.compile(r"(\d{4}-\d\d-\d\d|-?\d{1,18})\s*\.\.\s*(\d{4}-\d\d-\d\d|today|-?\d{1,18})", re.IGNORECASE)


class Part(NamedTuple):
    label: str  # `refdate='2020-01-07'`
    values: tuple[SqlValue, ...]

    @property
    def bindings(self) -> dict[str, SqlValue]:
        return {f"part{n}": value for n, value in enumerate(self.values)}

    def is_over(self, today: date) -> bool:
        """A day that has not ended can still get rows."""
        days = (value[:10] for value in self.values if isinstance(value, str) and _DAY.match(value))
        return all(day < today.isoformat() for day in days)


def listed(each: Mapping[str, str | Iterable[object]], today: date) -> dict[str, list[object]]:
    """Each name's values. Text is a list with commas, whose items may be ranges: `1..5`, `2020-01-01..today`."""
    if not isinstance(each, Mapping):
        raise ProgrammingError("each takes a mapping of names to their values, such as {'base': ['USD', 'GBP']}.")
    lists: dict[str, list[object]] = {}
    for name, given in each.items():
        values = _spelled_out(given, today) if isinstance(given, str) else given
        values = values if isinstance(values, Iterable) else [values]
        lists[name] = list(islice(values, MAX_PARTS + 1))
        if not lists[name] or None in lists[name]:
            raise ProgrammingError(f"--each {name} needs values, as in {name}=a,b or {name}=2020-01-01..2020-01-31.")
    if math.prod(map(len, lists.values())) > MAX_PARTS:
        raise ProgrammingError(f"--each gives more than the limit of {MAX_PARTS:,} parts. Sync a shorter range.")
    return lists


def parts_of(selection: Selection, lists: Iterable[Iterable[object]]) -> list[Part]:
    fields = [selection.fields[place] for place in selection.parts]
    choices = []
    for field, values in zip(fields, lists, strict=True):
        held = list(dict.fromkeys(map(converter(ValueType(field.kind.name)), values)))
        for value in held:
            if field.name.lower() == "refdate" and parse_instant(str(value)) is None:
                raise ProgrammingError(f"--each {field.name} takes dates such as 2020-01-31, not {value!r}.")
        choices.append(held)
    return [
        Part(", ".join(f"{field.name}={value!r}" for field, value in zip(fields, values, strict=True)), values)
        for values in product(*choices)
    ]


def _spelled_out(text: str, today: date) -> Iterator[object]:
    for item in filter(None, map(str.strip, text.split(","))):
        if ends := _RANGE.fullmatch(item):
            yield from _range(ends[1], today.isoformat() if ends[2].lower() == "today" else ends[2])
        elif re.match(r"[\d-]*\s*\.\.", item):
            raise _bad_range(item)
        else:
            yield item


def _range(first: str, last: str) -> Iterable[object]:
    """Both ends are included, and it may run backwards."""
    try:
        if not _DAY.fullmatch(first):
            step = 1 if int(first) <= int(last) else -1
            width = len(first) if first.startswith("0") else 0
            return (f"{number:0{width}}" for number in range(int(first), int(last) + step, step))
        start, end = date.fromisoformat(first), date.fromisoformat(last)
    except ValueError:
        raise _bad_range(f"{first}..{last}") from None
    return (start + timedelta(n if start < end else -n) for n in range(abs((end - start).days) + 1))


def _bad_range(text: str) -> ProgrammingError:
    return ProgrammingError(f"--each cannot read the range {text}. Write 2020-01-01..2020-01-31, or 1..12.")

"""The high-water mark: a value such that no row below it can be missing from the file.

It is not simply the highest value seen. While the pages are read, a row of page 1 may change, and after it a row of
page 9. Only the second change is seen, and a mark there would hide the first for ever.
"""

import math
import re
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from apivtab.errors import ProgrammingError
from apivtab.scan.pushdown import bound, fits, targets_for
from apivtab.sync.reading import Pass
from apivtab.sync.selection import Field, Selection, reads_mark
from apivtab.sync.stage import Stage
from apivtab.values.dates import instant_text, parse_instant

Value = int | float | str
Lookback = timedelta | float

# How far the API's clock is taken to be from ours, at most.
_SKEW = timedelta(minutes=15)
# Times that are read in the wrong zone may seem this old when they are new.
_ZONES = timedelta(days=1)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AMOUNT = re.compile(
    r"(\d{1,18}(?:\.\d+)?)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)?", re.IGNORECASE
)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Mark(NamedTuple):
    safe: Value | None = None
    highest: Value | None = None  # Seen so far.


def read_lookback(given: str | float | timedelta | None, field: Field) -> Lookback:
    """A bare number counts the column's own units: for times, seconds."""
    text = f"{given.total_seconds():f}s" if isinstance(given, timedelta) else str(given or 0).strip()
    if (amount := _AMOUNT.fullmatch(text)) is None or (amount[2] and float(amount[1]) > 1e8):
        raise ProgrammingError(f"--lookback takes a time such as 90s, 15m, 2h or 7d, or a number, not {text!r}.")
    if not amount[2]:
        return float(amount[1]) if "." in amount[1] else int(amount[1])
    if _is_numeric(field):
        raise ProgrammingError(
            f"{field.name} is a number, so --lookback takes a bare number. If it counts seconds since 1970, you can "
            'declare it as xs:type="datetime" other:format="unix".'
        )
    return timedelta(**{_UNITS[amount[2][0].lower()]: float(amount[1])})


def why_unsent(selection: Selection, place: int) -> str | None:
    """Why the mark cannot narrow the fetch, if it cannot."""
    name = selection.fields[place].name
    if selection.table is None:
        return None if reads_mark(selection.sql) else f"the query has no condition such as {name} >= :mark"
    if not targets_for(selection.table.endpoint.columns[selection.columns[place]], ">="):
        return f'{name} has no filter such as other:filter="since:>="'
    return None if selection.may_narrow else "--where may let in rows that have not changed"


def lowest(field: Field) -> Value:
    """Below every value, and so never sent."""
    return -math.inf if _is_numeric(field) or not field.declared else ""


def lower_bound(selection: Selection, place: int, mark: Value, lookback: Lookback) -> Value | None:
    """What to ask for. None if the request cannot carry it."""
    value: Value | None = mark
    if lookback and not isinstance(mark, str):
        value = None if isinstance(lookback, timedelta) else mark - lookback
    elif lookback:
        if (moment := _instant(mark)) is None:
            raise ProgrammingError(f"--lookback needs times or numbers, but the mark is {mark!r}. Leave it out.")
        try:
            value = _spelled(moment - (lookback if isinstance(lookback, timedelta) else timedelta(0, lookback)), mark)
        except OverflowError:
            return None
    if selection.table is None or value is None:
        return value
    column = selection.table.endpoint.columns[selection.columns[place]]
    value = math.floor(value) if isinstance(value, float) and column.kind.name == "integer" else value
    sign = targets_for(column, ">=")[0][1]
    return value if fits(column, value, True) and bound(column, ">=", sign, value) else None


def advanced(earlier: Mark, stage: Stage, reading: Pass, selection: Selection, place: int) -> Mark:
    field, column = selection.fields[place], f"c{place}"
    # A value that does not fit the column's type would sort above all that do.
    if _is_numeric(field):
        usable = f"{column} < ''"
    elif field.kind.name.startswith("date"):
        usable = f"{column} GLOB '[0-9][0-9][0-9][0-9]-[0-1][0-9]-[0-3][0-9]*' AND date({column}) IS NOT NULL"
    else:
        usable = f"{column} <> '' AND {column} < x''"
    if reading.unbroken_rows is not None:
        # What came after a pause says nothing of the changes that the pages before it have had since.
        usable += f" AND rowid <= {reading.unbroken_rows}"
    highest = stage.db.execute(f"SELECT max({column}) FROM rows WHERE {usable}").get
    if highest is None:
        return earlier
    safe: Value | None
    if moment := _instant(highest):
        safe = _by_the_clock(highest, moment, reading)
    elif reading.pages <= 1 or (len(reading.scans) == 1 and _ascends(stage, column, usable)):
        safe = highest
    else:
        # These existed before any later page was asked for: the first reply's values, and all that earlier runs saw.
        first = f"SELECT max({column}) FROM rows WHERE rowid <= ? AND {usable}"
        safe = _highest(stage.db.execute(first, [reading.first_rows or 0]).get, earlier.highest)
    return Mark(_highest(safe, earlier.safe), _highest(highest, earlier.highest))


def _by_the_clock(highest: str, moment: datetime, reading: Pass) -> Value:
    """A change that the pass missed was stamped after the pass began."""
    began, now = datetime.fromtimestamp(reading.started, UTC), datetime.fromtimestamp(time.time(), UTC)
    if moment <= began - _ZONES or (reading.pages <= 1 and moment <= now):
        return highest
    # On the API's own clock, it began no more than its duration before the last change that it saw.
    return _spelled(moment - (now - began) if moment <= now else began - _SKEW, highest)


def _ascends(stage: Stage, column: str, usable: str) -> bool:
    """In that order, a row that changes moves ahead of the reader."""
    steps = f"SELECT {column} < lag({column}) OVER (ORDER BY rowid) AS falls FROM rows WHERE {usable}"
    return not stage.db.execute(f"SELECT 1 FROM ({steps}) WHERE falls LIMIT 1").get


def _is_numeric(field: Field) -> bool:
    return field.kind.name in ("integer", "double", "decimal")


def _instant(value: Value) -> datetime | None:
    return parse_instant(value) if isinstance(value, str) and _DAY.match(value) else None


def _spelled(moment: datetime, like: Value) -> str:
    """Rounded down to the second, or to the day."""
    text = instant_text(moment)[:19]
    return text[:10] if len(str(like)) == 10 else f"{text.replace(' ', 'T')}Z" if "T" in str(like) else text


def _highest(*values: Value | None) -> Value | None:
    return max((value for value in values if value is not None), key=lambda v: (isinstance(v, str), v), default=None)

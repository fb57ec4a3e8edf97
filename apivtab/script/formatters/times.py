"""Dates and times. Those that state no zone are UTC."""

import re
from datetime import UTC, datetime, timedelta

from apivtab.script.formatters.base import Formatter, on_text
from apivtab.values.dates import format_date, parse_date
from apivtab.values.text import Text, derived, plain


def _moment(text: str, pattern: str) -> datetime:
    moment = parse_date(text, pattern or None)
    if moment is None:
        raise ValueError(f"{text!r} is not a date" + (f" of the form {pattern}" if pattern else ""))
    return moment


def _to_date(text: str, out: str = "", given: str = "") -> str:
    return format_date(_moment(text, given), out or None) if text else ""


def _date_add(text: str, unit: str, amount: str, out: str = "", given: str = "") -> str:
    moment, unit = _moment(text, given), unit.strip().lower().removesuffix("s")
    if unit in ("month", "year"):
        from calendar import monthrange

        year, month = divmod(moment.year * 12 + moment.month - 1 + int(amount) * (12 if unit == "year" else 1), 12)
        moment = moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))
    elif unit in ("week", "day", "hour", "minute", "second", "millisecond"):
        moment += timedelta(**{unit + "s": float(amount)})
    else:
        raise ValueError(f"{unit!r} is not a unit. Use year, month, week, day, hour, minute or second")
    return format_date(moment, out or ("yyyy-MM-dd" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else None))


def _date(value: Text, pattern: Text = ()) -> Text:
    """The value in another spelling or, with no value, the present time."""
    return derived(_to_date(plain(value) or datetime.now(UTC).isoformat(), plain(pattern)), value)


FORMATTERS = {
    "now": Formatter(lambda _, pattern=(): _date((), pattern), 0, 1, takes_unset=True),
    "date": Formatter(_date, 0, 1),
    "todate": on_text(_to_date, 0, 2),
    "dateadd": on_text(_date_add, 2, 4),
}

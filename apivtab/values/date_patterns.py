"""Date patterns as .NET, Java, Moment and strftime spell them: `dd/MM/yyyy`, `DD/MM/YYYY`, `%d/%m/%Y`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
_MONTH_NUMBERS = {name.lower()[:size]: n for n, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
# The zone names of RFC 2822. Other abbreviations mean different things in different countries.
_ZONE_HOURS = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6}
_ZONE_HOURS |= {"MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?):?([0-5]\d)?", re.ASCII | re.IGNORECASE)

_NAMED = {
    "s": "yyyy-MM-ddTHH:mm:ss",
    "o": "yyyy-MM-ddTHH:mm:ss.fffffffK",
    "r": "ddd, dd MMM yyyy HH:mm:ss z",
    "rfc1123": "ddd, dd MMM yyyy HH:mm:ss z",
    "rfc2822": "ddd, dd MMM yyyy HH:mm:ss xx",
}
_STRFTIME = {"Y": "yyyy", "y": "yy", "m": "MM", "d": "dd", "e": "d", "b": "MMM", "B": "MMMM", "a": "EEE", "A": "EEEE"}
_STRFTIME |= {"H": "HH", "I": "hh", "M": "mm", "S": "ss", "f": "ffffff", "p": "tt", "z": "xx", "Z": "z"}
_TOKEN = re.compile(r"""'((?:[^']|'')+)'|"([^"]*)"|\[([^\]]*)\]|\\(.)|'(')|(HH24|MI|([A-Za-z])\7*)|(.)""", re.DOTALL)
_UNITS = {
    "second": timedelta(seconds=1),
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "hour12": timedelta(hours=1),
    "day": timedelta(days=1),
    "month": timedelta(days=31),
    "year": timedelta(days=366),
}


class _Part(NamedTuple):
    field: str  # Empty for literal text.
    reads: str
    write: Callable[[datetime], str]
    unit: timedelta | None = None


class Pattern:
    """One pattern, ready to read and write. Month and weekday names are English, whatever the locale."""

    def __init__(self, parts: list[_Part]) -> None:
        self._parts = parts
        self._fields = [part.field for part in parts if part.field]
        reads = "".join(f"({part.reads})" if part.field else part.reads for part in parts)
        self._match = re.compile(reads, re.ASCII | re.IGNORECASE).fullmatch
        self.unit = min(part.unit for part in parts if part.unit)

    def write(self, moment: datetime) -> str:
        return "".join([part.write(moment) for part in self._parts])

    def read(self, text: str, zone: tzinfo) -> datetime | None:
        match = self._match(text)
        if not match:
            return None
        seen = dict(zip(self._fields, match.groups(""), strict=True))
        year, month = seen.get("year", "1970"), seen.get("month", "1")
        hour = int(seen.get("hour") or seen.get("hour12") or 0)
        if "half" in seen:
            hour = hour % 12 + (12 if seen["half"][0] in "Pp" else 0)
        stated = fixed_zone(seen["zone"]) if seen.get("zone") else zone
        if stated is None:
            return None
        try:
            return datetime(
                int(year) + (0 if len(year) > 2 else 1900 if year >= "69" else 2000),
                _MONTH_NUMBERS.get(month.lower()) or int(month),
                int(seen.get("day", 1)),
                hour,
                int(seen.get("minute", 0)),
                int(seen.get("second", 0)),
                int(seen.get("fraction", "")[:6].ljust(6, "0")),
                stated,
            )
        except ValueError:
            return None


@lru_cache(maxsize=256)
def fixed_zone(text: str) -> tzinfo | None:
    """The zone of `Z`, `GMT`, `PST`, `+01:00` or `UTC-8`."""
    if text.upper() in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[text.upper()]))
    match = _OFFSET.fullmatch(text)
    if not match or int(match[2]) > 23:
        return None
    offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return timezone(-offset if match[1] == "-" else offset)


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Pattern:
    """Raises ValueError for a pattern that cannot be used."""
    parts = _strftime_parts(pattern) if "%" in pattern else _letter_parts(_NAMED.get(pattern.lower(), pattern))
    if not any(part.unit for part in parts):
        raise ValueError(f'the date pattern "{pattern}" has no date or time in it. Write it like yyyy-MM-dd HH:mm:ss')
    return Pattern(parts)


def _strftime_parts(pattern: str) -> list[_Part]:
    parts = []
    for code, text in re.findall(r"%([^%])|%?(.)", pattern.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")):
        if code and code not in _STRFTIME:
            raise ValueError(f'"%{code}" in the date pattern "{pattern}" is not supported')
        parts.append(_field(_STRFTIME[code], pattern) if code else _literal(text))
    return parts


def _letter_parts(pattern: str) -> list[_Part]:
    parts: list[_Part] = []
    tokens = list(_TOKEN.finditer(pattern))
    has_clock = any(token[6] and token[6][0] in "Hhs" for token in tokens)
    previous = ""
    for token in tokens:
        letters = token[6]
        if token[8] in ("'", '"'):
            raise ValueError(f'the date pattern "{pattern}" opens a quote that it does not close')
        if not letters or letters == "T":
            parts.append(_literal(token[token.lastindex or 0].replace("''", "'")))
            continue
        # People write YYYY-MM-DD HH:MM:SS and yyyy-mm-dd. The neighbours tell what is meant.
        if letters == "MM" and previous in ("hour", "hour12") and "mm" not in pattern:
            letters = "mm"
        elif letters == "SS" and previous == "minute":
            letters = "ss"
        elif letters[0] == "m" and previous not in ("hour", "hour12") and "M" not in pattern:
            letters = letters if has_clock and "y" not in pattern.lower() else letters.upper()
        elif letters == "hh" and not any(other[6] in ("a", "aa", "A", "t", "tt") for other in tokens):
            letters = "HH"
        if letters[0] in "fFS" and previous == "second" and not parts[-1].field:
            # Servers leave out a fraction of zero, and its point with it.
            parts[-1] = parts[-1]._replace(reads=f"(?:{parts[-1].reads})?")
        parts.append(_field(letters, pattern))
        previous = parts[-1].field
    return parts


def _literal(text: str) -> _Part:
    return _Part("", r"\s+" if text == " " else re.escape(text), lambda _: text)


def _number(field: str, width: int, value: Callable[[datetime], int]) -> _Part:
    reads = rf"\d{{{width}}}" if field == "year" else r"\d\d?"
    return _Part(field, reads, lambda moment: f"{value(moment):0{width}}", _UNITS[field])


def _field(letters: str, pattern: str) -> _Part:
    letters = {"HH24": "HH", "MI": "mm"}.get(letters, letters)
    letter, width = letters[0], len(letters)
    name_size = 3 if width <= 3 else None
    if letter in "yYu":
        size = 2 if width == 2 else 4
        return _number("year", size, lambda moment: moment.year % (100 if size == 2 else 10000))
    if letter == "M" and width > 2:
        return _Part("month", "[a-z]{3,9}", lambda moment: _MONTHS[moment.month - 1][:name_size], _UNITS["month"])
    if letter == "E" or (letter == "d" and width > 2):
        return _Part("weekday", "[a-z]{3,9}", lambda moment: _WEEKDAYS[moment.weekday()][:name_size])
    field = {"M": "month", "d": "day", "D": "day", "H": "hour", "m": "minute", "s": "second"}.get(letter)
    if field and width <= 2:
        return _number(field, width, lambda moment: getattr(moment, field))
    if letter == "h" and width <= 2:
        return _number("hour12", width, lambda moment: moment.hour % 12 or 12)
    if letter in "fFS" or letters == "sss":
        unit = timedelta(microseconds=10 ** max(6 - width, 0))
        return _Part("fraction", r"\d{0,9}", lambda moment: f"{moment.microsecond:06}".ljust(width, "0")[:width], unit)
    if letter in "aAt":
        return _Part("half", r"[ap]\.?m?\.?", lambda moment: "AM" if moment.hour < 12 else "PM")
    if letter in "zZXxK":
        return _Part("zone", r"[a-z]{0,3}(?:[+-]\d\d?(?::?\d\d)?)?", lambda moment: _zone_text(moment, letters))
    raise ValueError(
        f'"{letters}" in the date pattern "{pattern}" is not a date field. '
        f"Use yyyy, MM, dd, HH, mm, ss, fff or zzz, and quote other letters: '{letters}'"
    )


def _zone_text(moment: datetime, letters: str) -> str:
    minutes = (moment.utcoffset() or UTC.utcoffset(None)) // timedelta(minutes=1)
    if not minutes and (letters in ("Z", "K", "z") or letters[0] == "X"):
        return "GMT" if letters == "z" else "Z"
    colon = "" if letters in ("Z", "ZZ", "ZZZ", "X", "XX", "x", "xx") else ":"
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}{colon}{abs(minutes) % 60:02}"

"""Whole columns of dates in their usual spellings, converted with a few calls in place of several for each value."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import msgspec

from apivtab.values.dates import EPOCH, EPOCH_UNITS
from apivtab.values.types import ValueType

_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_SECOND = timedelta(seconds=1)
_DAY = b"0000-00-00"
_INSTANT = re.compile(rb"0000-00-00[T ]00:00:00(\.0+)?(Z|[+-]00:?00)?").fullmatch


def instants_reader(kind: ValueType) -> Callable[[list[str]], list[str] | None]:
    """A function that converts a column, or gives None when some value needs a closer look."""
    unit = EPOCH_UNITS.get((kind.format or "").strip().lower())

    def read(texts: list[str]) -> list[str] | None:
        try:
            if kind.name == "datetime" and unit:
                return _from_epoch(texts, unit)
            if kind.format or kind.name == "time":
                return None
            return _days(texts) if kind.name == "date" else _instants(texts, bare_is_utc=not kind.timezone)
        except (ValueError, OverflowError):
            return None

    return read


def _shapes(lines: str, count: int) -> set[bytes]:
    """The distinct spellings among the lines, with every digit as 0."""
    masked = lines.encode().translate(_ZEROS)
    first = masked[: masked.index(b"\n") + 1]
    if len(first) * count == len(masked) and first * count == masked:
        return {first[:-1]}
    shapes = masked.split(b"\n")[:-1]
    return set(shapes) if len(shapes) == count else {b""}


def _days(texts: list[str]) -> list[str] | None:
    shapes = _shapes("\n".join(texts) + "\n", len(texts))
    if shapes == {_DAY}:
        return texts  # An impossible day would stay as it is too.
    if not all(shape == _DAY or _INSTANT(shape) for shape in shapes):
        return None
    years = {moment.year for moment in map(datetime.fromisoformat, texts)}
    return None if years & {1, 9999} else [text[:10] for text in texts]


def _instants(texts: list[str], bare_is_utc: bool) -> list[str] | None:
    lines = ("\n".join(texts) + "\n").replace("+00:00\n", "Z\n")
    matches = [_INSTANT(shape) for shape in _shapes(lines, len(texts))]
    if not all(matches):
        return None
    zones = {match[2] for match in matches if match}
    if None in zones and (not bare_is_utc or zones - {None, b"Z"}):
        return None
    moments = list(map(datetime.fromisoformat, texts))  # Refuses the 30th of February.
    if zones - {None, b"Z"}:
        return _write([moment.astimezone(UTC) for moment in moments])
    return _canonical(lines, {len(match[1] or b"") for match in matches if match})


def _from_epoch(texts: list[str], unit: timedelta) -> list[str] | None:
    digits = "".join(texts)
    if not (digits.isascii() and digits.isdigit()) or max(map(len, texts)) > 15:
        return None
    counts = list(map(int, texts))
    if unit == _SECOND:
        return _write(msgspec.convert(counts, list[datetime], strict=False))
    return _write([EPOCH + unit * count for count in counts])


def _write(moments: list[datetime]) -> list[str]:
    lines = msgspec.json.encode(moments).decode()[2:-2].replace('","', "\n") + "\n"
    return _canonical(lines, {7 if "." in lines else 0})


def _canonical(lines: str, fraction_sizes: set[int]) -> list[str]:
    """From lines of UTC in ISO 8601. A fraction's size counts its point."""
    lines = lines.replace("T", " ")
    if fraction_sizes <= {0, 4}:
        lines = lines.replace("Z", "")
        return (lines.replace(".000", "") if 4 in fraction_sizes else lines).split("\n")[:-1]
    texts = [(text + "00")[:23] if len(text) > 19 else text for text in lines.replace("Z", "").split("\n")[:-1]]
    return [text.removesuffix(".000") for text in texts] if ".0" in lines else texts

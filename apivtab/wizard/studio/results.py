"""Rows for the page."""

from collections.abc import Callable, Sequence

from msgspec import Struct

MAX_ROWS = 500
_LONGEST_CELL = 2000


class Grid(Struct, kw_only=True):
    """Cells are text, since JavaScript would round a 64-bit integer. A number is in a list of its own: `["1.5"]`."""

    columns: list[str]
    rows: list[list[str | tuple[str] | None]]
    cut: bool  # There are more rows than these.


def grid(columns: Sequence[str], rows: Sequence[Sequence[object]], redact: Callable[[str], str]) -> Grid:
    def cell(value: object) -> str | tuple[str] | None:
        if value is None:
            return None
        text = redact(f"x'{value.hex()}'" if isinstance(value, bytes) else str(value))
        if isinstance(value, int | float):
            return (text,)
        return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}… ({len(text):,} characters)"

    return Grid(columns=list(columns), rows=[list(map(cell, row)) for row in rows[:MAX_ROWS]], cut=len(rows) > MAX_ROWS)

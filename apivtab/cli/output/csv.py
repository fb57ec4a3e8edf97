"""CSV that is safe to open in a spreadsheet.

It is encoded a column at a time: one search of a column's joined text usually shows that none of its cells needs
quotes or a guard. That is several times faster than the csv module, which would also need each cell checked first.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from apivtab.cli import terminal
from apivtab.cli.output.base import Format, Row, as_text

# Spreadsheets may also split a line at a semicolon or a tab, and so start a cell in the middle of ours.
_SPECIAL = '",\n\r;\t'
_NEEDS_QUOTES = re.compile(f"[{_SPECIAL}]")
_FORMULA_START = r"[\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r\n]"
_FORMULA = re.compile(rf"(?!-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?\Z)({_FORMULA_START})")
_SUSPECT_CELL = re.compile(r"\0[-=+@\uff0d\uff1d\uff0b\uff20\s]")


class CsvFormat(Format):
    def __init__(self, columns: list[str], on_terminal: bool, *, exact: bool) -> None:
        self._on_terminal = on_terminal
        self._exact = exact
        self._heading = self._lines([columns])

    def rows(self, batch: Sequence[Row], written: int) -> bytes:
        return self._lines(batch) if written else self._heading + self._lines(batch)

    def end(self, written: int) -> bytes:
        return b"" if written else self._heading

    def _lines(self, batch: Sequence[Row]) -> bytes:
        columns = [self._cells(values) for values in zip(*batch, strict=True)]
        if len(columns) == 1:  # Readers skip an empty line.
            columns = [[cell or '""' for cell in columns[0]]]
        text = "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"
        return (terminal.printable(text) if self._on_terminal else text).encode()

    def _cells(self, values: Sequence[Any]) -> Sequence[str]:
        try:
            joined = "\0" + "\0".join(values)
        except TypeError:
            if cells := _number_cells(values):
                return cells
            values = ["" if value is None else value if type(value) is str else as_text(value) for value in values]
            joined = "\0" + "\0".join(filter(None, values))
        if not self._exact and _SUSPECT_CELL.search(joined):
            values = list(map(guarded, values))
        if any(character in joined for character in _SPECIAL):
            values = [
                '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value for value in values
            ]
        return values


def guarded(text: str) -> str:
    """Puts ' before what a spreadsheet would run. A negative number that is kept as text is still a number."""
    return f"'{text}" if _FORMULA.match(text) else text


def _number_cells(values: Sequence[Any]) -> list[str] | None:
    """None unless the column holds only finite numbers and NULLs: JSON would write infinity as null too."""
    try:
        is_finite = math.isfinite(sum(filter(None, values)))
    except TypeError:
        return None
    text = msgspec.json.encode(values)[1:-1].decode()
    return text.replace("null", "").split(",") if is_finite and '"' not in text else None

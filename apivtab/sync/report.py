"""What a sync tells its caller, while it runs and at its end."""

from typing import NamedTuple

from msgspec import Struct

from apivtab.errors import Error


class Progress(NamedTuple):
    """`rows` were fetched in `seconds`. `done` is the share of the table's work, from 0 to 1, if that is known."""

    table: str
    rows: int
    seconds: float
    done: float | None = None
    seconds_left: float | None = None


class TableReport(Struct):
    name: str
    rows: int = 0  # In the file.
    fetched: int = 0
    seconds: float = 0.0
    mark: int | float | str | None = None
    parts: int = 0  # Fetched by this run.
    parts_kept: int = 0  # Found in the file.
    resumed: int = 0  # The rows taken over from a run that was cut short.
    notes: list[str] = []
    skipped: str | None = None
    error: Error | None = None

    def summary(self) -> str:
        if self.skipped:
            return f"{self.name}: skipped, as {self.skipped}"
        facts = ["failed" if self.error else f"{self.rows:,} row{'' if self.rows == 1 else 's'}"]
        if self.parts or self.parts_kept:
            facts.append(f"parts: {self.parts:,} fetched, {self.parts_kept:,} already there")
        elif not self.error and (self.fetched != self.rows or self.mark is not None):
            facts.append(f"{self.fetched:,} fetched")
        if self.resumed:
            facts.append(f"resumed after {self.resumed:,}")
        if self.mark is not None:
            facts.append(f"mark {self.mark}")
        return f"{self.name}: {', '.join(facts)} ({self.seconds:.1f} s)"


class Report(Struct):
    tables: dict[str, TableReport] = {}

    def summary(self) -> str:
        return "\n".join(table.summary() for table in self.tables.values())

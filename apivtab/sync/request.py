"""What the user asked a sync to do."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta

from msgspec import Struct

from apivtab.errors import ProgrammingError
from apivtab.sync.report import Progress


class Request(Struct, frozen=True):
    tables: tuple[str, ...]
    where: str | None
    query: str | None
    name: str | None
    key: tuple[str, ...] | None  # None stands for the key that the RSD file declares.
    incremental: str | None
    lookback: str | float | timedelta | None
    each: Mapping[str, str | Iterable[object]]
    refresh: bool
    resume: bool
    replace: bool
    same_account: bool
    wait: float
    progress: Callable[[Progress], None] | None

    def __post_init__(self) -> None:
        is_query = self.query is not None
        faults = {
            "--query needs a name for its table: add --as NAME, or name='NAME'.": is_query and not self.name,
            "--query stands alone. Put the tables and the condition in its SQL.": (
                is_query and (self.tables or self.where is not None)
            ),
            "--where is empty. Give a condition, or leave it out.": self.where is not None and not self.where.strip(),
            "--incremental is empty. Name a column, or leave it out.": self.incremental == "",
            "--lookback reaches back from the mark of --incremental COLUMN. Add that.": (
                self.lookback is not None and not self.incremental
            ),
            "--refresh starts again, and --resume goes on. Give one of them.": self.refresh and self.resume,
            "--each replaces parts, and --incremental updates rows. For a list of values with a mark, use "
            "--where \"name IN ('a', 'b')\" --incremental COLUMN.": self.each and self.incremental,
        }
        for message, applies in faults.items():
            if applies:
                raise ProgrammingError(message)

    @property
    def mode(self) -> str:
        return "parts" if self.each else "incremental" if self.incremental else "full"


def names(given: str | Iterable[str] | None) -> tuple[str, ...] | None:
    """From a list, or from `a, b`."""
    if given is None:
        return None
    return tuple(filter(None, map(str.strip, given.split(",") if isinstance(given, str) else given)))

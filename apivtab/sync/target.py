"""The user's file: locking it briefly, and seeing what it holds."""

import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import apsw

from apivtab.errors import OperationalError, ProgrammingError
from apivtab.sqlite.schema import quoted
from apivtab.sync.records import Record, read_record

# In a table's own SQL, so that one that the user makes under the same name is not taken for ours.
SIGNATURE = "/* apivtab sync */"

# A writer that waits keeps new readers out, so it waits in turns.
_TURN_MILLISECONDS = 250
_PAUSE_SECONDS = 0.25
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|[(),]""", re.DOTALL)


class StoredColumn(NamedTuple):
    name: str
    declared: str
    definition: str  # As CREATE TABLE has it.
    is_generated: bool


class Stored(NamedTuple):
    """A table in the file."""

    columns: dict[str, StoredColumn]  # By name, in lower case.
    key: list[str]  # In lower case.
    row_count: int
    record: Record | None  # None if no sync made it.

    @property
    def has_lost_rows(self) -> bool:
        return self.record is not None and self.row_count < self.record.row_count


@contextlib.contextmanager
def transaction(path: Path, wait: float, stage: Path | None = None) -> Iterator[apsw.Connection]:
    """Reads the file or, given a stage, writes it. A stage is attached under that name."""
    deadline = time.monotonic() + wait
    with contextlib.closing(apsw.Connection(str(path))) as db:
        db.set_busy_timeout(_TURN_MILLISECONDS)
        db.set_progress_handler(bool, 1_000_000)  # Gives Python a turn to see Ctrl-C.
        while not _began(db, stage):
            if time.monotonic() > deadline:
                raise OperationalError(
                    f"another program kept {path} locked for {wait:g} s. End its query or transaction, or raise --wait."
                )
            time.sleep(_PAUSE_SECONDS)
        yield db
        db.execute("COMMIT")
        if stage and db.pragma("journal_mode") == "wal":
            # The user chose WAL. A copy of the one file should have the rows all the same.
            db.execute("PRAGMA main.wal_checkpoint(TRUNCATE)").fetchall()


def _began(db: apsw.Connection, stage: Path | None) -> bool:
    try:
        if stage is None:
            db.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall()
            if (encoding := db.pragma("encoding")) != "UTF-8":
                raise ProgrammingError(f"the file's text is in {encoding}, and a sync needs UTF-8. Sync into another.")
            return True
        if "stage" not in db.db_names():
            # Only a new file takes the page size. Renaming a table must leave the views that name it as they are.
            db.execute("PRAGMA page_size = 16384; PRAGMA cache_size = -4000; PRAGMA legacy_alter_table = ON")
            db.execute("ATTACH ? AS stage; PRAGMA stage.cache_size = -256", [str(stage)])
        db.execute("BEGIN EXCLUSIVE")
    except apsw.BusyError:
        if db.in_transaction:
            db.execute("ROLLBACK")
        return False
    return True


def stored_table(db: apsw.Connection, name: str) -> Stored | None:
    record = read_record(db, name)
    listed = "SELECT type, sql FROM main.sqlite_schema WHERE name = ? COLLATE NOCASE AND type <> 'trigger'"
    if not (found := db.execute(listed, [name]).get):
        return None
    kind, sql = found
    if kind != "table":
        raise ProgrammingError(
            f"the file has a{'n' * (kind == 'index')} {kind} of this name. Choose another with --as."
        )
    if record is None or SIGNATURE not in sql:
        return Stored({}, [], 0, None)
    rows = list(db.execute("SELECT name, type, pk, hidden FROM pragma_table_xinfo(?, 'main')", [name]))
    columns = {
        column.lower(): StoredColumn(column, declared, definition, bool(hidden))
        for (column, declared, _, hidden), definition in zip(rows, _definitions(sql), strict=False)
    }
    key = [column.lower() for column, _, place, _ in sorted(rows, key=lambda row: row[2]) if place]
    return Stored(columns, key, count_rows(db, name), record)


def count_rows(db: apsw.Connection, name: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM main.{quoted(name)}").get)


def _definitions(sql: str) -> Iterator[str]:
    """The items between the outer brackets of CREATE TABLE. No pragma tells a column's checks or its formula."""
    depth = start = 0
    for token in _TOKEN.finditer(sql):
        if depth == 1 and token[0] in (",", ")"):
            yield sql[start : token.start()].strip()
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 1 and token[0] in (",", "("):
            start = token.end()

"""The tables in which the file says what was synced into it. They change in the same transaction as the rows."""

import apsw
import msgspec

from apivtab.errors import OperationalError
from apivtab.sync.fingerprint import Fingerprint

FORMAT = 1
PREFIX = "_apivtab_"

_TABLES = f"{PREFIX}sync"
_PARTS = f"{PREFIX}parts"
_FIELDS = "name, source, mode, synced_at, row_count, mark_column, mark, details"


class Details(msgspec.Struct):
    """What only a later sync needs to know."""

    fingerprint: Fingerprint
    columns: dict[str, str]  # Those that syncs made, in lower case, with the types that the profile gave them.
    serial: int  # Counts the table's publications.
    highest: int | float | str | None = None
    scans: list[str] = []


class Record(msgspec.Struct):
    name: str
    source: str
    mode: str
    synced_at: str
    row_count: int
    mark_column: str | None
    mark: int | float | str | None
    details: Details


def read_record(db: apsw.Connection, name: str) -> Record | None:
    if not db.table_exists("main", _TABLES):
        return None
    newest = db.execute(f"SELECT max(format) FROM main.{_TABLES}").get
    if newest not in (None, FORMAT):
        raise OperationalError(
            f"the file's {_TABLES} table has format {newest}, and this apivtab knows format {FORMAT}. Upgrade apivtab."
        )
    row = db.execute(f"SELECT {_FIELDS} FROM main.{_TABLES} WHERE name = ? COLLATE NOCASE LIMIT 1", [name]).get
    try:
        fields = dict(zip(Record.__struct_fields__, row, strict=True))
        return msgspec.convert(fields | {"details": msgspec.json.decode(fields["details"])}, Record)
    except (msgspec.DecodeError, TypeError):  # There is none, or it has been edited.
        return None


def write_record(db: apsw.Connection, record: Record) -> None:
    *fields, details = msgspec.structs.astuple(record)
    db.execute(
        f"CREATE TABLE IF NOT EXISTS main.{_TABLES} (name TEXT PRIMARY KEY, source TEXT, mode TEXT, "
        "synced_at DATETIME TEXT, row_count INTEGER, mark_column TEXT, mark, details TEXT, format INTEGER) "
        "WITHOUT ROWID;"
        f"DELETE FROM main.{_TABLES} WHERE name = ? COLLATE NOCASE;"
        f"INSERT INTO main.{_TABLES} ({_FIELDS}, format) VALUES (?, ?, ?, ?, ?, ?, ?, ?, {FORMAT})",
        [record.name, *fields, msgspec.json.encode(details).decode()],
    )


def finished_parts(db: apsw.Connection, name: str) -> dict[str, Fingerprint]:
    if not db.table_exists("main", _PARTS):
        return {}
    found = db.execute(
        f"SELECT part, settings, credentials FROM main.{_PARTS} WHERE name = ? AND is_final", [name.lower()]
    )
    return {part: Fingerprint(settings, credentials) for part, settings, credentials in found}


def write_part(db: apsw.Connection, record: Record, part: str, rows: int, is_final: bool) -> None:
    fingerprint = record.details.fingerprint
    db.execute(
        f"CREATE TABLE IF NOT EXISTS main.{_PARTS} (name TEXT, part TEXT, synced_at DATETIME TEXT, row_count INTEGER, "
        "is_final BOOLEAN, settings TEXT, credentials TEXT, PRIMARY KEY (name, part)) WITHOUT ROWID;"
        f"REPLACE INTO main.{_PARTS} VALUES (?, ?, ?, ?, ?, ?, ?)",
        [record.name.lower(), part, record.synced_at, rows, is_final, fingerprint.settings, fingerprint.credentials],
    )


def forget_parts(db: apsw.Connection, name: str) -> None:
    if db.table_exists("main", _PARTS):
        db.execute(f"DELETE FROM main.{_PARTS} WHERE name = ?", [name.lower()])

"""A whole sync: which tables, and what becomes of one that fails."""

import copy
import os
import time
from datetime import UTC, date, datetime
from pathlib import Path

import apsw
import msgspec

from apivtab.errors import Error, Interrupted, MissingInput, OperationalError, ProgrammingError
from apivtab.script.suggestions import suggestion
from apivtab.sqlite.connection import Connection
from apivtab.sqlite.failures import translated
from apivtab.sync import records
from apivtab.sync.parts import listed
from apivtab.sync.report import Report, TableReport
from apivtab.sync.request import Request
from apivtab.sync.selection import Selection, select_query, select_table
from apivtab.sync.stage import staging
from apivtab.sync.table_sync import TableSync
from apivtab.sync.target import Stored

_FILE_FAULTS = (
    apsw.FullError,
    apsw.IOError,
    apsw.CantOpenError,
    apsw.ReadOnlyError,
    apsw.PermissionsError,
    OSError,
)


def run(connection: Connection, into: str | os.PathLike[str], request: Request) -> Report:
    connection.cursor().close()  # Refuses a closed connection.
    path, today = _target(connection, into), datetime.now(UTC).date()
    request = msgspec.structs.replace(request, each=listed(request.each, today))
    report = Report()
    tables = _tables(connection, request)
    for name, live_name in tables.items():
        table = report.tables[name] = TableReport(name)
        began = time.monotonic()
        try:
            _sync_table(connection, path, request, table, live_name, today)
        except (Error, apsw.Error, OSError, UnicodeError) as error:
            table.error = _blamed(error, name, path, connection)
        table.seconds = time.monotonic() - began
        if isinstance(table.error, Interrupted):
            break
    _excuse_look_ups(connection, tables, report, request)
    if failures := [table.error for table in report.tables.values() if table.error]:
        failure = copy.copy(failures[0])
        failure.args = ("\n".join(map(str, failures)),)
        vars(failure)["report"] = report
        raise failure
    return report


def _sync_table(
    connection: Connection,
    path: Path,
    request: Request,
    report: TableReport,
    live_name: str,
    today: date,
) -> None:
    def select(stored: Stored | None) -> Selection:
        if request.query is not None:
            return select_query(connection, request.query, report.name, request)
        return select_table(
            connection, live_name, report.name, request, stored.key if stored else (), stored.columns if stored else ()
        )

    if live_name in connection.faults:
        raise copy.copy(connection.faults[live_name])
    with staging(path, report.name, request.wait) as stage:
        TableSync(connection, path, request, stage, report, select, today).run()


def _excuse_look_ups(connection: Connection, tables: dict[str, str], report: Report, request: Request) -> None:
    """A whole profile may hold tables that cannot be listed. That is no failure, unless the file has one already."""
    if request.tables or request.where or request.each or all(table.error for table in report.tables.values()):
        return
    for table in report.tables.values():
        if not isinstance(table.error, MissingInput) or table.rows:
            continue
        if needs := sorted(connection.tables[tables[table.name]].required):
            table.skipped, table.error = f"it needs {' and '.join(needs)}. Name it, with --where.", None


def _target(connection: Connection, into: str | os.PathLike[str]) -> Path:
    given = os.fspath(into) if isinstance(into, str | os.PathLike) else ""
    path = Path(os.path.realpath(os.path.expanduser(given))) if "\0" not in given else Path()
    if given.strip() in ("", ":memory:") or os.path.isdir(path):
        raise ProgrammingError(f"a sync goes into a file, such as data.db, not into {str(into)!r}.")
    if not os.path.isdir(path.parent):
        raise OperationalError(f"there is no folder {path.parent}. Make it first.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise OperationalError(f"{path} is read-only. Allow writing to it, or sync into another file.")
    db = connection.sqlite
    if db.in_transaction and any(db.db_filename(name) == str(path) for name in db.db_names()):
        raise ProgrammingError(f"the connection has a transaction open on {into}. Commit it first.")
    return path


def _tables(connection: Connection, request: Request) -> dict[str, str]:
    """The live table for each name in the file. `gh.issues` is stored as gh_issues."""
    known = [*connection.tables, *connection.faults]
    spellings = {name.lower(): name for name in known}
    for name in request.tables:
        if name.lower() not in spellings:
            raise ProgrammingError(
                f"there is no table {name}.{suggestion(name, known)} The API tables are: {', '.join(known)}."
            )
    live = list(dict.fromkeys(spellings[name.lower()] for name in request.tables)) or known
    if request.query is not None:
        live = [""]
    if not live:
        raise ProgrammingError("the connection has no API tables. Attach a profile.")
    if request.name and len(live) > 1:
        raise ProgrammingError("--as names one table. Say which table to sync, or give --query.")
    tables: dict[str, str] = {}
    for live_name in live:
        name = (request.name or live_name.replace(".", "_")).strip()
        if not name or not name.isprintable() or name.lower().startswith(("sqlite_", records.PREFIX)):
            raise ProgrammingError(f"a table in the file cannot be named {name!r}. Choose another name with --as.")
        if name.lower() in map(str.lower, tables):
            raise ProgrammingError(f"two tables would be named {name}. Sync one of them on its own, with --as.")
        tables[name] = live_name
    return tables


def _blamed(cause: Exception, name: str, path: Path, connection: Connection) -> Error:
    """The failure as ours. It names the file's table, and holds no secret."""
    if isinstance(cause, Error):
        error = cause
    elif isinstance(cause, _FILE_FAULTS):
        error = OperationalError(
            f"cannot write {path}: {getattr(cause, 'strerror', None) or cause}. The file is as it was. A sync needs to "
            "write in its folder, and room there for two more copies of the table."
        )
    elif isinstance(cause, apsw.NotADBError | apsw.CorruptError):
        error = OperationalError(f"cannot read {path}: {cause}. Sync into another file.")
    else:
        error = translated(cause, connection.tables)
    message = str(error) if error.table == name else f"{name}: {error}"
    for source in connection.profiles.values():
        message = source.profile.options.secrets.redact(message)
    error.args, error.table = (message,), name
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)

"""One pass over a selection's rows, from the API into the stage."""

import contextlib
import functools
import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import apsw
import msgspec

from apivtab.errors import ApiError, AuthError, PagingError
from apivtab.scan import Bookmark, Cursor, Engine, PageEvent, Plan, Statement, Table, choose_plan
from apivtab.scan.binding import Argument
from apivtab.scan.plan import Term
from apivtab.script.items import Row
from apivtab.sqlite.catalog import catalog_of
from apivtab.sqlite.connection import Connection
from apivtab.sqlite.execution import Execution
from apivtab.sync.declarations import UNTYPED
from apivtab.sync.selection import Selection
from apivtab.sync.stage import Checkpoint, Stage
from apivtab.values.types import SqlValue

_BATCH_ROWS = 1000
_END_ROWS = 25


class Job(NamedTuple):
    connection: Connection
    selection: Selection
    run: str  # Equal for runs that ask for the same rows.
    digest: Callable[[object], str]
    tell: Callable[[int, float | None], None]  # Of a page's rows, and the share of the pass that is done.
    bindings: Mapping[str, SqlValue] = {}
    # The lowest value wanted of the mark's column, in the scans that the run before also made.
    bound: SqlValue = None
    known_scans: frozenset[str] = frozenset()


class _Page(NamedTuple):
    bookmark: Bookmark | None  # That leads to it.
    scan: str
    rows: list[Row]
    end: int  # The count of staged rows.
    finished: float


class _Moved(Exception):
    """The page at the checkpoint is not what it was, so rows may have slid past it."""


class Pass:
    def __init__(self, job: Job, stage: Stage, resumed: Checkpoint | None) -> None:
        self._job = job
        self._stage = stage
        self._pending: list[Row] = []
        self._places: Sequence[int] = range(len(job.selection.fields))
        self._unverified = resumed
        self._unsaved: _Page | None = None
        self._fetched = self.resumed_rows = resumed.rows if resumed else 0
        self.started = resumed.started if resumed else time.time()
        self._began = time.time() - (resumed.seconds if resumed else 0)  # As if there had been no pause.
        self.unbroken_rows = resumed.unbroken_rows if resumed else None  # None if it was never interrupted.
        self.first_rows = resumed.first_rows if resumed else None  # Those that the very first reply gave.
        self.pages = 1 if resumed else 0  # That had rows.
        self.scans: set[str] = set()
        self.total = resumed.total if resumed else None
        self.total_fell = False
        self.repeats = 0  # Rows whose key an earlier one had.

    def read(self, *, is_emptied: bool = False) -> None:
        connection, selection = self._job.connection, self._job.selection
        if not is_emptied:
            # A query may give any value in any column.
            types = [field.declared if selection.table else UNTYPED for field in selection.fields]
            self._stage.start(types, self._unverified)
        for source in connection.profiles.values():
            source.client.forget()
        connection.listeners.append(self._heard)
        try:
            if selection.is_whole and selection.table:
                self._read_scan(selection.table)
            else:
                self._read_sql()
            self._flush()
            self._save()
            self._stage.finish()
        except BaseException:
            with contextlib.suppress(apsw.Error):
                self._save()
            self._stage.abandon()
            raise
        finally:
            connection.listeners.remove(self._heard)

    def _read_scan(self, table: Table) -> None:
        columns = self._job.selection.columns
        plan = choose_plan(table, (), columns).plan
        self._places = [columns.index(index) for index in plan.columns]
        with contextlib.closing(Statement(_SinglePass())) as statement:
            for rows in _Watched(statement, table, self).filter(plan, ()):
                self._stage.add(rows, self._places)

    def _read_sql(self) -> None:
        db = self._job.connection.sqlite
        catalog, pending = catalog_of(db), self._pending
        sql, bindings = self._job.selection.sql, self._job.bindings
        with catalog.running.during(_WatchedExecution(self._job, self)), contextlib.closing(db.cursor()) as cursor:
            cursor.row_trace = None
            for row in cursor.execute(sql, bindings):
                pending.append(row)
                if len(pending) >= _BATCH_ROWS:
                    self._flush()

    def _flush(self) -> None:
        if self._pending:
            self._stage.add(self._pending, self._places)
            self._pending.clear()

    def narrowed(self, plan: Plan, arguments: Sequence[Argument]) -> tuple[str, Plan, Sequence[Argument]]:
        """The scan's name, and its plan with the mark. SQLite does not check the mark: every row is welcome."""
        job, selection = self._job, self._job.selection
        terms = list(zip(plan.terms, arguments, strict=True))
        sent = [(term.column, term.operator, value) for term, value in terms if term.use == "send"]
        name = job.digest([each for each in sent if not each[1].startswith(">")])
        if job.bound is None or selection.mark is None or name not in job.known_scans:
            return name, plan, arguments
        column = selection.columns[selection.mark]
        if any(at == column and operator[0] not in "<>" for at, operator, _ in sent):
            return name, plan, arguments
        terms = [(term, value) for term, value in terms if term.column != column or not term.operator.startswith(">")]
        terms.append((Term("send", column, ">=", is_literal=True, optional=True), job.bound))
        return name, msgspec.structs.replace(plan, terms=tuple(term for term, _ in terms)), [v for _, v in terms]

    def batches(
        self, cursor: Cursor, name: str, start: Callable[[Bookmark | None], Iterator[list[Row]]]
    ) -> Iterator[list[Row]]:
        """When the next batch is asked for, every row of the one before has been given."""
        is_followed = self._job.selection.is_streamed and not self.scans
        self.scans.add(name)
        saved, self._unverified = self._unverified, None
        batches = start(saved.bookmark if saved else None)
        if saved:
            try:
                if _page_digest(name, next(batches, [])) != saved.page or self.total_fell:
                    raise _Moved
            except AuthError:
                raise
            except ApiError:  # A cursor may well have expired.
                raise _Moved from None
            self._fetched = saved.rows
        bookmark = cursor.bookmark if saved and is_followed else None
        for rows in batches:
            self._unsaved = None
            yield rows
            self._flush()
            if self.first_rows is None:
                self.first_rows = self._stage.count
            self._unsaved = _Page(bookmark, name, rows, self._stage.count, time.time())
            if self._stage.is_commit_due:
                self._save()
            bookmark = cursor.bookmark if is_followed else None

    def _save(self) -> None:
        """Commits up to the last finished page, if no row has been added since."""
        page, self._unsaved = self._unsaved, None
        if page is None or page.end != self._stage.count:
            return
        if page.bookmark is None or self.total_fell:
            self._stage.commit()
            return
        checkpoint = Checkpoint(
            run=self._job.run,
            bookmark=page.bookmark,
            page=_page_digest(page.scan, page.rows),
            rows=page.end,
            total=self.total,
            first_rows=self.first_rows or 0,
            unbroken_rows=page.end if self.unbroken_rows is None else self.unbroken_rows,
            started=self.started,
            seconds=page.finished - self._began,
        )
        self._stage.commit(checkpoint)

    def _heard(self, event: PageEvent) -> None:
        table = self._job.selection.table
        self.pages += event.rows > 0
        self._fetched += event.rows
        if len(self.scans) != 1:
            self.total = None
        elif table and event.table == table.endpoint.name and event.total is not None:
            self.total_fell |= self.total is not None and event.total < self.total
            self.total = event.total
        self._job.tell(event.rows, min(self._fetched / self.total, 1) if self.total else None)


def read(job: Job, stage: Stage, saved: Checkpoint | None) -> Pass:
    """Goes on from where an earlier run was cut short, if it can."""
    if saved:
        try:
            (resumed := Pass(job, stage, saved)).read()
            return resumed
        except _Moved:
            pass
        except PagingError:
            stage.reset()
    try:
        (fresh := Pass(job, stage, None)).read()
    except PagingError:  # Pages that do not add up are nothing to go on from.
        stage.reset()
        raise
    return fresh


class _SinglePass(Engine):
    def is_single_pass(self) -> bool:
        return True


class _Watched(Cursor):
    def __init__(self, statement: Statement, table: Table, reading: Pass) -> None:
        super().__init__(statement, table)
        self._reading = reading

    def filter(self, plan: Plan, arguments: Sequence[Argument], resume: Bookmark | None = None) -> Iterator[list[Row]]:
        name, plan, arguments = self._reading.narrowed(plan, arguments)
        start = functools.partial(super().filter, plan, arguments)
        return start(None) if self._statement.seeking else self._reading.batches(self, name, start)


class _WatchedExecution(Execution):
    def __init__(self, job: Job, reading: Pass) -> None:
        super().__init__(job.connection.sqlite, job.selection.sql, job.bindings)
        self._watched = job.selection.table
        self._reading = reading

    def cursor(self, table: Table) -> Cursor:
        cursor = super().cursor(table)
        return _Watched(self._statement, table, self._reading) if self._statement and table is self._watched else cursor


def _page_digest(scan: str, rows: list[Row]) -> str:
    """Rows that slide show at a page's ends."""
    return scan + hashlib.sha256(msgspec.msgpack.encode((len(rows), rows[:_END_ROWS], rows[-_END_ROWS:]))).hexdigest()

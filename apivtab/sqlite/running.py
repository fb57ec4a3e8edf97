"""Tells which statement a new API cursor belongs to. SQLite does not say."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import apsw

from apivtab.sqlite.execution import Execution


class Running(threading.local):
    """`execution` is the statement whose rows this thread is asking for, where the caller says so."""

    execution: Execution | None = None

    @contextlib.contextmanager
    def during(self, execution: Execution) -> Iterator[None]:
        outer, self.execution = self.execution, execution
        try:
            yield
        finally:
            self.execution = outer


class Statements:
    """Where no caller says, it is taken to be the latest statement that has started and not yet ended."""

    def __init__(self, db: apsw.Connection, running: Running) -> None:
        self._db = db
        self._running = running
        self._open: dict[int, Execution] = {}
        self._unknown = Execution(db)

    def watch(self) -> None:
        self._db.trace_v2(apsw.SQLITE_TRACE_STMT | apsw.SQLITE_TRACE_PROFILE, self._traced, id=Statements)

    def current(self) -> Execution:
        return self._running.execution or next(reversed(self._open.values()), self._unknown)

    def _traced(self, event: dict[str, Any]) -> None:
        if event["code"] == apsw.SQLITE_TRACE_PROFILE:
            self._open.pop(event["id"], None)
        elif not event["trigger"] and self._running.execution is None:
            self._open[event["id"]] = _Traced(self._db, event["sql"], self._running)


class _Traced(Execution):
    def __init__(self, db: apsw.Connection, sql: str, running: Running) -> None:
        super().__init__(db, sql)
        self._running = running

    def rehearse(self, seconds: float) -> bool:
        # Under a later statement's name, its cursors would fetch for real.
        with self._running.during(self):
            return super().rehearse(seconds)

"""One run of one statement on the host's connection."""

import re
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from apivtab.errors import Error
from apivtab.sqlite.execution import AnyExecution, Bindings
from apivtab.sqlite.extension.channel import Channel

_EXPLAIN = ("", "EXPLAIN ", "EXPLAIN QUERY PLAN ")
# A recursive query, or another virtual table such as generate_series.
_MAY_BE_ENDLESS = re.compile(r'RECURSIVE STEP|VIRTUAL TABLE INDEX \w+:(?!\{"columns")').search


class HostExecution(AnyExecution):
    """Its SQL is empty where that is not certain. It is then one of the `candidates`."""

    def __init__(self, host: Channel, sql: str, candidates: Sequence[str] = ()) -> None:
        super().__init__(sql)
        self._host = host
        self._candidates = candidates
        # While it is rehearsed: when that must end.
        self.deadline: float | None = None

    @staticmethod
    def running(host: Channel) -> "HostExecution":
        under_way = host.ask("statements")
        return HostExecution(host, _stepping(under_way), [sql.decode(errors="replace") for sql, *_ in under_way])

    def is_interrupted(self) -> bool:
        return self._host.is_interrupted()

    def may_withhold(self, column: str) -> bool:
        if self.sql:
            return super().may_withhold(column)
        return any(HostExecution(self._host, sql).may_withhold(column) for sql in self._candidates)

    def _rows(self, sql: str, bindings: Bindings, explain: int) -> Sequence[Sequence[Any]]:
        return self._host.query(_EXPLAIN[explain] + sql)

    def _run_through(self, sql: str, seconds: float) -> bool:
        if self._may_run_away:
            return True
        self.deadline = time.monotonic() + seconds
        try:
            return self._host.ask("query", sql, seconds)[1] is None
        finally:
            self.deadline = None

    @cached_property
    def _may_run_away(self) -> bool:
        """Whether it may end only by reaching a LIMIT, which a rehearsal, having fewer rows, need never reach.

        The connection's one progress handler is the host's, so a rehearsal is stopped only between rows and scans.
        """
        try:
            has_limit = any(row[1] == "DecrJumpZero" for row in self._host.query(f"EXPLAIN {self.sql}"))
            return has_limit and any(map(_MAY_BE_ENDLESS, self.query_plan()))
        except Error:
            return True


def _stepping(under_way: list[tuple[bytes, bytes, int]]) -> str:
    """The text of the statement that is taking a step, with its values filled in; empty if that is not certain."""
    candidates = under_way if len(under_way) == 1 else [each for each in under_way if not each[2]]
    if len(candidates) != 1:
        return ""
    written, expanded, _ = candidates[0]
    # `1-?` with a negative value is expanded into a comment, and so is a statement that a function runs.
    if expanded.count(b"--") != written.count(b"--"):
        return ""
    try:
        return str(expanded, "utf-8")
    except UnicodeDecodeError:
        return ""

"""One run of one statement on the host's connection."""

import re
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from apivtab.errors import Error, NotSupportedError
from apivtab.sqlite.execution import AnyExecution, Bindings
from apivtab.sqlite.extension.channel import Channel
from apivtab.sqlite.extension.planning import Planning

_EXPLAIN = ("", "EXPLAIN ", "EXPLAIN QUERY PLAN ")
# A recursive query, or another virtual table such as generate_series.
_MAY_BE_ENDLESS = re.compile(r'RECURSIVE STEP|VIRTUAL TABLE INDEX \w+:(?!\{"columns")').search


class HostExecution(AnyExecution):
    """Its SQL is empty where that is not certain. It is then one of the `candidates`."""

    def __init__(self, host: Channel, planning: Planning, sql: str, candidates: Sequence[str] = ()) -> None:
        super().__init__(sql)
        self._host = host
        self._planning = planning
        self._candidates = candidates
        # While it is rehearsed: when that must end.
        self.deadline: float | None = None

    @staticmethod
    def running(host: Channel, planning: Planning) -> "HostExecution":
        under_way = host.ask("statements")
        candidates = [sql.decode(errors="replace") for sql, *_ in under_way]
        return HostExecution(host, planning, _stepping(under_way), candidates)

    def is_interrupted(self) -> bool:
        return self._host.is_interrupted()

    def refuse_withheld(self, column: str) -> None:
        if not self.sql:
            for sql in filter(None, self._candidates):
                HostExecution(self._host, self._planning, sql).refuse_withheld(column)
            return
        super().refuse_withheld(column)
        if column in self._passed_over:
            raise NotSupportedError(
                f"this version of SQLite does not pass on the values that the OR gives for {column}. "
                "Write the OR as a UNION, or repeat the other conditions in each of its branches."
            )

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
    def _passed_over(self) -> set[str]:
        try:
            return self._planning.passed_over(self.query_plan)
        except Error:  # Such as a statement that has just made the table that it names.
            return set()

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

"""Finds the plans that SQLite chooses for a statement, and the values that it would give them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import apsw

from apivtab.errors import ProgrammingError
from apivtab.scan import Bookmark, Cursor, Explanation, Plan, Statement, Table, explain
from apivtab.scan.binding import Argument
from apivtab.scan.supply import Unavailable
from apivtab.script.items import Row
from apivtab.sqlite.catalog import Catalog
from apivtab.sqlite.execution import Bindings, Execution
from apivtab.sqlite.statements import split

_PLAN = re.compile(r'VIRTUAL TABLE INDEX (\w+):(\{"columns":.*\})')
_SECONDS = 1.0
_MOST_RUNS = 1000
_Runs = defaultdict[tuple[Table, Plan], list[Sequence[Argument]]]


class _Recorder(Cursor):
    def __init__(self, table: Table, runs: _Runs) -> None:
        super().__init__(Statement(), table)
        self._runs = runs

    def filter(self, plan: Plan, arguments: Sequence[Argument], resume: Bookmark | None = None) -> Iterator[list[Row]]:
        runs = self._runs[self._table, plan]
        runs.append(arguments)
        if len(runs) >= _MOST_RUNS:
            raise Unavailable
        return iter(())


class _Recording(Execution):
    """Runs the statement over API tables that give no rows."""

    def __init__(self, db: apsw.Connection, sql: str, bindings: Bindings) -> None:
        super().__init__(db, sql, bindings)
        self.runs: _Runs = defaultdict(list)

    def cursor(self, table: Table) -> Cursor:
        return _Recorder(table, self.runs)

    def leave(self) -> None:
        pass


def explanations(db: apsw.Connection, catalog: Catalog, sql: str, bindings: Bindings) -> list[Explanation]:
    if not isinstance(sql, str) or len(split(sql)) > 1:
        raise ProgrammingError("explain takes the text of one statement.")
    recording = _Recording(db, sql, bindings)
    found = filter(None, map(_PLAN.search, recording.query_plan()))
    planned = [(catalog.numbered[int(match[1], 0)], Plan.from_text(match[2])) for match in found]
    if not planned:
        return []
    with catalog.running.during(recording):
        recording.rehearse(_SECONDS)
    names = {table: name for name, table in catalog.tables.items()}
    return [
        explain(table, plan, recording.runs.get((table, plan)))._replace(table=names.get(table, table.endpoint.name))
        for table, plan in dict.fromkeys([*planned, *recording.runs])
    ]

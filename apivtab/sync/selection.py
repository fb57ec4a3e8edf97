"""The rows that make one table of the file: their SQL, their columns and their key."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import apsw

from apivtab.errors import ProgrammingError
from apivtab.profile import Column
from apivtab.scan import Table
from apivtab.script.suggestions import suggestion
from apivtab.sqlite.connection import Connection
from apivtab.sqlite.schema import quoted
from apivtab.sqlite.statements import first_word, split
from apivtab.sync.declarations import declared_for, type_name_for
from apivtab.sync.request import Request
from apivtab.values.types import SqlValue, ValueType, declared_type

_LITERAL = re.compile(r"""("[^"]*"|`[^`]*`|\[[^\]]*\])|('(?:[^']|'')*')|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_SUBQUERY = re.compile(r"\bSELECT\b|\bIN\s+[\w\"`\[]", re.IGNORECASE)
_NOW = re.compile(
    r"(>=?\s*(?:\w+\s*\(\s*)?)?"
    r"(?:'now'|\bCURRENT_(?:DATE|TIME|TIMESTAMP)\b|\b(?:date|datetime|unixepoch|julianday)\s*\(\s*\))",
    re.IGNORECASE,
)
_PARAMETER = re.compile(r"(?<![\w$])(?::(?!mark\b)\w+|[@$]\w+|\?)")


class Field(NamedTuple):
    name: str
    declared: str  # Empty for an expression, whose values decide.
    kind: ValueType


class Selection(NamedTuple):
    name: str  # In the file.
    source: str  # For people to read. It holds no string from the SQL.
    sql: str
    fields: tuple[Field, ...]
    key: tuple[int, ...]  # Like `parts` and `mark`, places in `fields`.
    parts: tuple[int, ...]
    mark: int | None
    reads: tuple[Table, ...]  # The tables whose settings decide its rows.
    table: Table | None = None  # None for a query.
    columns: tuple[int, ...] = ()  # The table's column for each field.
    is_whole: bool = False  # SQLite has nothing to add, so the scan's batches are the result.
    is_streamed: bool = False  # It reads one table, and gives each row before it asks for the next.
    may_narrow: bool = False  # Leaving old rows out of the table's scans leaves only old rows out of the result.

    @property
    def origin(self) -> str:
        """The source, without any SQL."""
        return self.source.partition(" WHERE ")[0] if self.table else "a query"

    def named(self, places: Iterable[int]) -> list[str]:
        return [self.fields[place].name for place in places]


def without_values(sql: str) -> str:
    """With no comments, and `'...'` for each string."""
    return _LITERAL.sub(lambda found: found[1] or ("'...'" if found[2] else " "), sql)


def select_table(
    connection: Connection,
    live_name: str,
    name: str,
    request: Request,
    old_key: Collection[str],
    old_columns: Collection[str],
) -> Selection:
    """`old_key` and `old_columns` are those of the table in the file, in lower case."""
    table = connection.tables[live_name]
    columns = table.endpoint.columns
    schema = live_name.removesuffix(table.endpoint.name).removesuffix(".")
    tail = f" FROM {quoted(schema) + '.' if schema else ''}{quoted(table.endpoint.name)}"
    parts = _places(request.each, [column.name for column in columns], "--each")
    conditions = [f"{quoted(columns[index].name)} = :part{n}" for n, index in enumerate(parts)]
    where = without_values(request.where or "")
    scans, sent = 1, set()
    if request.where:
        condition = _one_statement(re.sub(r"(?i)^\s*WHERE\b", "", request.where), "--where")
        conditions.insert(0, f"({condition}\n)")
        _described(connection, f"SELECT 1{tail} WHERE {condition}")
        plans = connection.explain(f"SELECT *{tail} WHERE {' AND '.join(conditions)}", _samples(request))
        own = [plan for plan in plans if plan.table == live_name]
        scans, sent = len(own), {text for plan in own for text in plan.pushed}
    given = [i for i, column in enumerate(columns) if sent & {f"{column.name} {sign}" for sign in ("=", "IN", "IS")}]
    varying = [index for index in given if _varies(columns[index].name, where)]

    # Rows of several requests need the parameter that tells them apart, since a key may hold only within one.
    def scopes(index: int) -> bool:
        column = columns[index]
        is_required = column.name in table.required
        if not is_required and (column.parameter is None or column.parameter.narrows):
            return False
        accumulates = request.incremental and is_required and not column.kind.name.startswith("date")
        return bool(
            index in varying or accumulates or column.name.lower() in (old_columns if column.hidden else old_key)
        )

    scope = [*parts, *filter(scopes, given)]
    key = [index for index, column in enumerate(columns) if column.key and not _is_secret(table, column)]
    if request.key is not None:
        key = _places(request.key, [column.name for column in columns], "--key")
    mark = _places(filter(None, [request.incremental]), [column.name for column in columns], "--incremental")
    needed = {*scope, *key, *mark}
    _check_columns(table, needed, parts, mark)
    chosen = [i for i, column in enumerate(columns) if i in needed or not (column.hidden or _is_secret(table, column))]
    if not chosen:
        raise ProgrammingError(f"{table.endpoint.file} declares no column. Add an <attr> for each.")
    sql = f"SELECT {', '.join(quoted(columns[index].name) for index in chosen)}{tail}"
    subqueries = len(_SUBQUERY.findall(where))
    return Selection(
        name=name,
        source=f"{table.source.profile.name}.{table.endpoint.name}" + (f" WHERE {where.strip()}" if where else ""),
        sql=f"{sql} WHERE {' AND '.join(conditions)}" if conditions else sql,
        fields=tuple(Field(columns[i].name, declared_type(columns[i].kind), columns[i].kind) for i in chosen),
        key=tuple(map(chosen.index, dict.fromkeys([*(i for i in scope if i not in key), *key]))) if key else (),
        parts=tuple(map(chosen.index, parts)),
        mark=chosen.index(mark[0]) if mark else None,
        reads=(table,),
        table=table,
        columns=tuple(chosen),
        is_whole=not conditions,
        is_streamed=scans == 1 and not subqueries,
        # A subquery that is checked here can let in a row that has not changed, and so can the passing of time.
        may_narrow=scans == 1 and subqueries <= len(varying) and not _widens_with_time(request.where or ""),
    )


def select_query(connection: Connection, query: str, name: str, request: Request) -> Selection:
    sql = _one_statement(query, "--query", may_read_mark=bool(request.incremental))
    if first_word(sql) not in ("SELECT", "WITH", "VALUES") or not (described := _described(connection, sql)):
        raise ProgrammingError("--query takes a SELECT.")
    headings = [heading for heading, _ in described]
    for place, heading in enumerate(headings):
        if heading.lower() in map(str.lower, headings[:place]):
            raise ProgrammingError(f"the query has two columns named {heading}. Rename one with AS.")
    fields = tuple(Field(heading, declared_for(kind), ValueType(type_name_for(kind))) for heading, kind in described)
    parts = _places(request.each, headings, "--each")
    for place in parts:
        if not fields[place].declared:
            raise ProgrammingError(f"--each needs a table's own column, but {headings[place]} is an expression.")
    conditions = [f"{quoted(headings[place])} = :part{n}" for n, place in enumerate(parts)]
    key = _places(request.key or (), headings, "--key")
    whole = f"SELECT * FROM ({sql}\n) WHERE {' AND '.join(conditions)}" if parts else sql
    reads = set(connection.tables)
    if request.mode != "full":
        planned = {plan.table for plan in connection.explain(whole, _samples(request))}
        reads = planned if planned <= reads else reads
    return Selection(
        name=name,
        source=" ".join(without_values(sql).split()),
        sql=whole,
        reads=tuple(connection.tables[each] for each in sorted(reads)),
        fields=fields,
        key=tuple(dict.fromkeys([*(place for place in parts if place not in key), *key])) if key else (),
        parts=tuple(parts),
        mark=_places([request.incremental], headings, "--incremental")[0] if request.incremental else None,
    )


def _samples(request: Request) -> dict[str, SqlValue]:
    """Bindings with which a statement can be explained."""
    return {"mark": None} | {f"part{n}": str(next(iter(values))) for n, values in enumerate(request.each.values())}


def _one_statement(text: str, flag: str, *, may_read_mark: bool = False) -> str:
    statements = split(text.lstrip("\ufeff"))
    if len(statements) != 1:
        raise ProgrammingError(f"{flag} takes one piece of SQL, not {len(statements)}.")
    bare = re.sub(r'"[^"]*"', "", without_values(statements[0]))
    if _PARAMETER.search(bare) or (reads_mark(bare) and not may_read_mark):
        raise ProgrammingError(f"{flag} takes no parameters, except :mark in a query with --incremental.")
    return statements[0].removesuffix(";")


def reads_mark(sql: str) -> bool:
    return re.search(r":mark\b", without_values(sql)) is not None


def _described(connection: Connection, sql: str) -> list[tuple[str, str | None]]:
    """The columns of a statement that only reads. It is not run."""
    columns: list[tuple[str, str | None]] = []

    def look(cursor: apsw.Cursor, *_: object) -> bool:
        columns.extend(cursor.get_description() if cursor.is_readonly else ())
        return False

    cursor = connection.sqlite.cursor()
    cursor.exec_trace = look
    try:
        cursor.execute(sql, {"mark": None})
    except apsw.ExecTraceAbort:
        pass
    finally:
        cursor.close(True)
    return columns


def _varies(column: str, where: str) -> bool:
    """Whether the condition may give the column more than one value."""
    uses = re.findall(rf"(?i)(?<!\w){re.escape(column)}(?!\w)[\"`\]]?\s*(=|IS\b)?", where)
    return len(uses) != 1 or not uses[0] or re.search(r"(?i)\bOR\b", where) is not None


def _widens_with_time(where: str) -> bool:
    """A condition such as `> date('now', '-30 days')` only ever lets fewer rows in."""
    is_negated = re.search(r"(?i)\b(?:NOT(?!\s+NULL)|CASE)\b", without_values(where)) is not None
    return any(is_negated or not found[1] for found in _NOW.finditer(where))


def _is_secret(table: Table, column: Column) -> bool:
    is_declared_column = column.parameter is not None and column.parameter.role == "filter"
    return column.echoes and not is_declared_column and table.source.profile.options.is_secret(column.name)


def _check_columns(table: Table, needed: Iterable[int], parts: Iterable[int], mark: Iterable[int]) -> None:
    columns = table.endpoint.columns
    for column in (columns[index] for index in needed):
        if _is_secret(table, column):
            raise ProgrammingError(
                f"{column.name} would have to be stored in the file, but its name says that it is a secret. "
                f'If it is none, write public = ["{column.name}"] in profile.toml.'
            )
    for column in (columns[index] for index in parts):
        if column.parameter is None or (column.kind.name == "datetime" and not column.echoes):
            takers = [each.name for each in columns if each.parameter and "=" in each.parameter.operators]
            raise ProgrammingError(
                f"--each takes a parameter of the request that has one value at a time, and {column.name} is none. "
                + (f"Use one of: {', '.join(takers)}." if takers else "Use --where.")
            )
    for column in (columns[index] for index in mark):
        if column.echoes:
            raise ProgrammingError(
                f"--incremental takes a column of the reply, but {column.name} only shows the value sent. Name the "
                f'column that says when a row changed, and give that other:filter="{column.name}:>=".'
            )


def _places(wanted: Iterable[str], known: Sequence[str], flag: str) -> list[int]:
    places = {name.lower(): place for place, name in enumerate(known)}
    found = []
    for name in wanted:
        if (place := places.get(name.strip().lower())) is None:
            raise ProgrammingError(
                f"{flag} names {name}, but there is no such column.{suggestion(name, known)} "
                f"The columns are: {', '.join(known)}."
            )
        found.append(place)
    return found

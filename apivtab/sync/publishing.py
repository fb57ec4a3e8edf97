"""Moves a complete stage into the user's table, inside the caller's transaction."""

import contextlib

import apsw

from apivtab.errors import IntegrityError, ProgrammingError
from apivtab.sqlite.schema import quoted
from apivtab.sync.changes import Change
from apivtab.sync.declarations import NOT_ROWID, UNTYPED, Rows, can_be_rowid, exact, inferred
from apivtab.sync.parts import Part
from apivtab.sync.records import PREFIX
from apivtab.sync.request import Request
from apivtab.sync.selection import Selection
from apivtab.sync.stage import Stage
from apivtab.sync.target import SIGNATURE, Stored

_NEW = f"{PREFIX}new"


def declarations_for(stage: Stage, selection: Selection) -> list[str | None]:
    """What the staged rows can be stored under; None where any will do. This needs no lock on the file."""
    rows = Rows("rows", [f"c{place}" for place in range(len(selection.fields))], are_mixed=selection.table is None)
    wanted = [field.declared or inferred(stage.db, rows, place) for place, field in enumerate(selection.fields)]
    found = list(stage.types) if all(stage.types) else exact(stage.db, rows, [kind or UNTYPED for kind in wanted])
    if [found[place] for place in selection.key] == ["INTEGER"] and not can_be_rowid(stage.db, rows, selection.key[0]):
        found[selection.key[0]] = NOT_ROWID
    return [None if kind is None else fitting for kind, fitting in zip(wanted, found, strict=True)]


class Publication:
    def __init__(
        self, db: apsw.Connection, selection: Selection, request: Request, stored: Stored | None, change: Change
    ) -> None:
        self._db = db
        self._selection = selection
        self._request = request
        self._stored = stored
        self._change = change
        self._table = f"main.{quoted(selection.name)}"
        self._names = [quoted(field.name) for field in selection.fields]
        taken = {*(field.name.lower() for field in selection.fields), *(stored.columns if stored else ())}
        self._rowid = next((name for name in ("_rowid_", "rowid") if name not in taken), "oid")
        self.notes = list(change.notes)
        # Where the user's columns or triggers hang on the rows, only those that differ are touched.
        self._merges = bool(
            selection.key
            and not change.is_afresh
            and (request.incremental or change.extras or self._dependants("trigger"))
        )

    def write(self, staged: list[str | None], part: Part | None) -> None:
        theirs = [*self._dependants("index"), *self._dependants("trigger"), *(c.name for c in self._change.extras)]
        try:
            self._write(staged, part)
        except (apsw.ConstraintError, apsw.SQLError) as error:
            if not theirs:
                raise
            raise (IntegrityError if isinstance(error, apsw.ConstraintError) else ProgrammingError)(
                f"the file refused the new rows ({error}), and is as it was. Mend or drop the index, trigger or column "
                f"that is the cause. The table has: {', '.join(theirs)}."
            ) from None

    def _write(self, staged: list[str | None], part: Part | None) -> None:
        scope = " AND ".join(f"{self._names[at]} = :part{n}" for n, at in enumerate(self._selection.parts)) or "1"
        bindings = part.bindings if part else {}
        keeps_rows = not self._change.is_afresh and bool(self._merges or part or self._dependants("trigger"))
        declared = self._declarations(staged, keeps_rows)
        if self._layout(declared) != self._stored_layout():
            self._rebuild(declared, keeps_rows)
        if not keeps_rows:
            self._db.execute(f"DELETE FROM {self._table}")
        elif not self._merges:
            self._db.execute(f"DELETE FROM {self._table} WHERE {scope}", bindings)
        elif not self._request.incremental:
            self._db.execute(f"DELETE FROM {self._table} WHERE {scope} AND {self._is_unmatched()}", bindings)
        self._insert()
        parts = self._selection.parts
        if self._selection.key[: len(parts)] != parts:
            index = quoted(f"{PREFIX}{self._selection.name}_{'_'.join(self._selection.named(parts))}")
            columns = ", ".join(self._names[place] for place in parts)
            self._db.execute(f"CREATE INDEX IF NOT EXISTS main.{index} ON {quoted(self._selection.name)} ({columns})")

    def _insert(self) -> None:
        # A list of columns would rule out SQLite's quick copy. The alias is for a table that is named `excluded`.
        columns = f"({', '.join(self._names)})" if self._change.extras else ""
        insert = f"INSERT INTO {self._table} AS old {columns} SELECT * FROM stage.rows{self._upsert()}"
        try:
            self._db.execute(insert)
        except apsw.ConstraintError as error:
            if not (self._merges and self._db.in_transaction and str(error).startswith("UNIQUE")):
                raise
            # SQLite checks a unique index row by row, and so refuses two rows that swap their values.
            indexes = self._dependants("index")
            for name in indexes:
                self._db.execute(f"DROP INDEX main.{quoted(name)}")
            for sql in (insert, *indexes.values()):
                self._db.execute(sql)

    def _upsert(self) -> str:
        if not self._merges:
            return ""
        key = self._selection.key
        others = [name for place, name in enumerate(self._names) if place not in key]
        ours, theirs = ", ".join(others), ", ".join(f"excluded.{name}" for name in others)
        action = f"UPDATE SET ({ours}) = ({theirs}) WHERE ({ours}) IS NOT ({theirs})" if others else "NOTHING"
        return f" WHERE 1 ON CONFLICT ({', '.join(self._names[place] for place in key)}) DO {action}"

    def _is_unmatched(self) -> str:
        same = " AND ".join(f"old.{self._names[place]} = +new.c{place}" for place in self._selection.key)
        matched = f"SELECT old.{self._rowid} FROM stage.rows AS new CROSS JOIN {self._table} AS old ON {same}"
        return f"{self._rowid} NOT IN ({matched})"

    def _declarations(self, staged: list[str | None], keeps_rows: bool) -> list[str]:
        selection, columns = self._selection, self._stored.columns if self._stored else {}
        olds = [columns.get(field.name.lower()) for field in selection.fields]
        declared = [
            kind if kind is not None else old.declared if old else "TEXT"
            for kind, old in zip(staged, olds, strict=True)
        ]
        if keeps_rows:
            for place in selection.key:
                # Rows are matched by their key, so its values must stay as they are until then.
                if (old := olds[place]) and old.declared in (UNTYPED, NOT_ROWID) and declared[place] != UNTYPED:
                    declared[place] = old.declared
            retyped = [
                quoted(old.name) if old and old.declared != kind else None
                for old, kind in zip(olds, declared, strict=True)
            ]
            staying = f"(SELECT * FROM {self._table} WHERE {self._is_unmatched()})" if selection.key else self._table
            declared = exact(self._db, Rows(staying, retyped), declared)
        for field, kind, old in zip(selection.fields, declared, olds, strict=True):
            if field.declared and kind == UNTYPED and not (old and old.declared == UNTYPED):
                self.notes.append(
                    f"{field.declared} would alter a value of {field.name}, so that column has no declared type."
                )
        return declared

    def _layout(self, declared: list[str]) -> object:
        fields = zip(self._selection.fields, declared, strict=True)
        columns = [*((field.name, kind) for field, kind in fields), *(column[:2] for column in self._change.extras)]
        return columns, [name.lower() for name in self._selection.named(self._selection.key)]

    def _stored_layout(self) -> object:
        return self._stored and ([column[:2] for column in self._stored.columns.values()], self._stored.key)

    def _rebuild(self, declared: list[str], keeps_rows: bool) -> None:
        db, key, extras = self._db, self._selection.key, self._change.extras
        items = [f"{name} {kind}".rstrip() for name, kind in zip(self._names, declared, strict=True)]
        items += [column.definition for column in extras]
        items += [f"PRIMARY KEY ({', '.join(self._names[place] for place in key)})"] if key else []
        body = f"{SIGNATURE} (\n  " + ",\n  ".join(items) + "\n)"
        if self._stored is None:
            db.execute(f"CREATE TABLE {self._table} {body}")
            return
        dependants, views = self._dependants("index") | self._dependants("trigger"), self._working_views()
        db.execute(f"CREATE TABLE main.{_NEW} {body}")
        if keeps_rows:
            copied = [quoted(f.name) for f in self._selection.fields if f.name.lower() in self._stored.columns]
            copied += [quoted(column.name) for column in extras if not column.is_generated]
            # A full-text index that triggers keep up to date knows the rows by their rowids.
            copied += [] if [declared[place] for place in key] == ["INTEGER"] else [self._rowid]
            db.execute(f"INSERT INTO main.{_NEW} ({', '.join(copied)}) SELECT {', '.join(copied)} FROM {self._table}")
        db.execute(f"DROP TABLE {self._table}; ALTER TABLE main.{_NEW} RENAME TO {quoted(self._selection.name)}")
        for name, sql in dependants.items():
            try:
                db.execute(sql)
            except apsw.SQLError as error:
                self._lose(f"your index or trigger {name} does not fit the table's new columns ({error})")
        for name in sorted(views - self._working_views()):
            self._lose(f"your view {name} does not fit the table's new columns")

    def _lose(self, problem: str) -> None:
        if not self._request.replace:
            raise ProgrammingError(f"{problem}. Mend or drop it, or add --replace to go on all the same.")
        self.notes.append(f"{problem}.")

    def _dependants(self, kind: str) -> dict[str, str]:
        listed = (
            "SELECT name, sql FROM main.sqlite_schema WHERE type = ? AND tbl_name = ? COLLATE NOCASE AND sql NOTNULL"
        )
        return dict(self._db.execute(listed, [kind, self._selection.name]))

    def _working_views(self) -> set[str]:
        """Without DQS, the quoted name of a column that is gone is an error, and not a string."""
        working = set()
        strings = self._db.config(apsw.SQLITE_DBCONFIG_DQS_DML, -1)
        self._db.config(apsw.SQLITE_DBCONFIG_DQS_DML, 0)
        for (name,) in list(self._db.execute("SELECT name FROM main.sqlite_schema WHERE type = 'view'")):
            with contextlib.suppress(apsw.SQLError):
                self._db.execute(f"EXPLAIN SELECT * FROM main.{quoted(name)}", can_cache=False).fetchall()
                working.add(name)
        self._db.config(apsw.SQLITE_DBCONFIG_DQS_DML, strings)
        return working

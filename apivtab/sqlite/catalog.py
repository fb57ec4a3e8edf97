"""The API tables of one apsw connection."""

import weakref
from collections.abc import Callable
from typing import Any

import apsw

from apivtab.errors import ProfileError, ProgrammingError
from apivtab.profile import GivenOptions, ProfileSource
from apivtab.profile.files import find_profile
from apivtab.scan import Source, Table
from apivtab.scan.events import Listener
from apivtab.scan.plan import INSTANT
from apivtab.sqlite.execution import Execution
from apivtab.sqlite.schema import declaration, quoted, table_arguments
from apivtab.sqlite.vtab import VirtualTable
from apivtab.values.dates import compare_instants

_Connected = tuple[str, VirtualTable]


class _Module:
    def __init__(self, connect: Callable[..., _Connected]) -> None:
        self.Create = self.Connect = connect


class Catalog:
    """`home` is the schema for tables without a prefix: `main` only if that is a private, in-memory database."""

    def __init__(self, db: apsw.Connection, home: str = "temp", *, trust_database: bool = False) -> None:
        self.tables: dict[str, Table] = {}
        self.faults: dict[str, ProfileError] = {}
        self.sources: dict[str, Source] = {}
        self.listeners: list[Listener] = []
        self.numbered: list[Table] = []
        # The statement whose rows are being asked for, when the caller says; else the last that SQLite started.
        self.running: Execution | None = None
        self._db = weakref.proxy(db)
        self._traced = Execution(self._db)
        self._home = home
        self._trusted = trust_database
        self._made: dict[tuple[str, str], Table] = {}
        self._unattached: dict[tuple[str, str], Source] = {}
        db.create_collation(INSTANT, compare_instants)
        self._add_module("apivtab", self._connect_declared)
        self._add_module("apivtab_attached", self._connect_attached)

    def watch_statements(self) -> None:
        """For statements that run on the apsw connection directly."""
        self._db.trace_v2(apsw.SQLITE_TRACE_STMT, self._statement_started, id=Catalog)

    def attach(self, profile: ProfileSource, name: str | None, options: GivenOptions) -> None:
        if self._db.in_transaction:
            raise ProgrammingError("a rollback would take the profile's tables away. End the transaction first.")
        source = Source(profile, options, self.listeners)
        schema, prefix = name or self._home, f"{name}." if name else ""
        taken = {table for (made_in, table) in self._made if made_in == schema.lower()}
        if name and name.lower() in ("temp", *map(str.lower, self._db.db_names())):
            raise ProgrammingError(f"the name {name} is taken. Attach the profile under another.")
        for twin in (table for table in source.tables if table.lower() in taken):
            raise ProgrammingError(
                f"there is a table {twin} already. Attach {source.profile.name} under a name: "
                f"-p NAME={source.profile.name}, or attach(..., name='NAME')."
            )
        if name:
            self._db.execute(f"ATTACH ':memory:' AS {quoted(name)}")
        self.sources[name or _unused(source.profile.name, self.sources)] = source
        for table_name, table in source.tables.items():
            self._made[schema.lower(), table_name.lower()] = self.tables[prefix + table_name] = table
            self._db.execute(f"CREATE VIRTUAL TABLE {quoted(schema)}.{quoted(table_name)} USING apivtab_attached")
            if self._trusted and schema == "temp":
                # A stored view cannot see into temp, but it can see a module by its name.
                self._add_module(
                    table_name, lambda db, *_, table=table: self._connect(db, table, True), eponymous_only=True
                )
        for table_name, fault in source.faults.items():
            self.faults[prefix + table_name] = fault
            self._add_module(table_name, lambda *_, broken=table_name: source.table(broken), eponymous_only=True)

    def close(self) -> None:
        for source in (*self.sources.values(), *self._unattached.values()):
            source.close()

    def _add_module(self, name: str, connect: Callable[..., Any], *, eponymous_only: bool = False) -> None:
        self._db.create_module(
            name, _Module(connect), use_bestindex_object=True, read_only=True, eponymous_only=eponymous_only
        )

    def _connect_attached(self, db: apsw.Connection, _module: str, schema: str, name: str, *_: str) -> _Connected:
        table = self._made.get((schema.lower(), name.lower()))
        if table is None or db.db_filename(schema):
            raise ProgrammingError(
                f"{name} belongs to another connection. Store a table with USING apivtab(profile='...')."
            )
        # Only this connection's user can have made a view in these schemas.
        return self._connect(db, table, True)

    def _connect_declared(
        self, db: apsw.Connection, _module: str, schema: str, name: str, *arguments: str
    ) -> _Connected:
        profile, table, options = table_arguments(arguments, schema, name)
        location = find_profile(profile).location
        source = (
            None if options else next((s for s in self.sources.values() if s.profile.files.location == location), None)
        )
        key = (str(location), options)
        if source is None and key not in self._unattached:
            self._unattached[key] = Source(profile, options, self.listeners, from_sql=True)
        return self._connect(db, (source or self._unattached[key]).table(table), self._trusted or schema == self._home)

    def _connect(self, db: apsw.Connection, table: Table, views_may_read: bool) -> _Connected:
        if not views_may_read:
            db.vtab_config(apsw.SQLITE_VTAB_DIRECTONLY)
        if table not in self.numbered:
            self.numbered.append(table)
        return declaration(table.endpoint), VirtualTable(
            table, self.numbered.index(table), lambda: self.running or self._traced
        )

    def _statement_started(self, event: dict[str, Any]) -> None:
        if not event["trigger"] and self.running is None:
            self._traced = Execution(self._db, event["sql"])


def _unused(name: str, taken: dict[str, Source]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


_REGISTERED: "weakref.WeakKeyDictionary[apsw.Connection, Catalog]" = weakref.WeakKeyDictionary()


def catalog_of(db: apsw.Connection, home: str = "temp", *, trust_database: bool = False) -> Catalog:
    if db not in _REGISTERED:
        _REGISTERED[db] = catalog = Catalog(db, home, trust_database=trust_database)
        weakref.finalize(db, catalog.close)
    return _REGISTERED[db]

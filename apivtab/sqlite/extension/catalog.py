"""The API tables of the host's connection, kept so that a new worker can take them over."""

import re
from collections.abc import Callable, Sequence

import msgspec

from apivtab.errors import OperationalError, ProgrammingError
from apivtab.profile.files import find_profile
from apivtab.scan import Source, Table
from apivtab.sqlite.extension.channel import Channel
from apivtab.sqlite.extension.surroundings import Surroundings
from apivtab.sqlite.schema import declaration, quoted, table_arguments

_ATTACHED = "apivtab_attached"
_ATTACHED_NUMBER = re.compile(rf" USING {_ATTACHED}\((\d+)\)\Z")
_USAGE = "apivtab_attach takes a profile, options and a name, as text: apivtab_attach('exchangerates', 'base=USD')."


class _Loading(msgspec.Struct, frozen=True, array_like=True, tag=True):
    """One reading of a profile. `schema` is where it was attached, if it was."""

    number: int
    profile: str
    location: str
    options: str
    surroundings: Surroundings
    schema: str | None

    @property
    def place(self) -> tuple[str, str | None]:
        """A later attach to the same place replaces this one."""
        return self.location, self.schema


class _Entry(msgspec.Struct, frozen=True, array_like=True, tag=True):
    """A table as SQLite knows it. One that `follows` takes the options with which its profile was last attached."""

    number: int
    loading: int
    table: str
    declaration: str
    follows: bool = False


class Catalog:
    """The host keeps every loading and entry in its memory, and hands them to the next worker."""

    def __init__(self, host: Channel, is_being_read: Callable[[Source], bool]) -> None:
        self._host = host
        self._is_being_read = is_being_read
        self._loadings: dict[int, _Loading] = {}
        self._entries: dict[int, _Entry] = {}
        self._sources: dict[int, Source] = {}
        self._tables: dict[_Entry, Table] = {}

    def recall(self, memories: list[bytes]) -> None:
        for data in memories:
            self._note(msgspec.msgpack.decode(data, type=_Loading | _Entry))

    def table(self, number: int) -> Table:
        entry = self._entries[number]
        if entry not in self._tables:
            table = self._source(entry.loading).table(entry.table)
            if declaration(table.endpoint) != entry.declaration:
                raise OperationalError(
                    f"{entry.table}: its columns have changed since it was opened. Attach its profile again, or "
                    "open the database again."
                )
            self._tables[entry] = table
        return self._tables[entry]

    def attach(self, *arguments: object) -> str:
        """Makes a profile's tables, in place of those that it had there before. Returns their names."""
        if not 1 <= len(arguments) <= 3 or not all(isinstance(given, str | None) for given in arguments):
            raise ProgrammingError(_USAGE)
        profile, options, name = (str(given or "") for given in (*arguments, None, None)[:3])
        # Some versions of SQLite let a stored CHECK constraint call a function that is marked for direct use only.
        if not any(b"apivtab_attach" in sql.lower() for sql, *_ in self._host.ask("statements")):
            raise ProgrammingError("unsafe use of apivtab_attach(): only a statement itself may call it.")
        schema, prefix = name.lower() or "temp", f"{name}." if name else ""
        loading, source = self._load(profile, options, schema)
        earlier = [n for n in self._sources if self._loadings[n].place == loading.place]
        if any(self._is_being_read(self._sources[number]) for number in earlier):
            raise OperationalError(f"a statement is still reading {source.profile.name}. End it, then attach again.")
        if name:
            self._make_schema(name)
        for table in self._replaced(loading, source):
            self._host.query(f"DROP TABLE {quoted(schema)}.{quoted(table)}")
        self._keep(loading, source)
        for table in source.tables:
            number = self._entry(loading.number, table).number
            self._host.query(f"CREATE VIRTUAL TABLE {quoted(schema)}.{quoted(table)} USING {_ATTACHED}({number})")
        for table in source.faults:
            if table.lower() not in ("apivtab", _ATTACHED):
                self._host.ask("add_broken", table)
        self._lead_stored_tables(loading, source)
        for number in earlier:
            self._sources.pop(number).close()
        self._tables.clear()
        broken = [f"{table} (broken)" for table in source.faults]
        return ", ".join(prefix + table for table in (*source.tables, *broken))

    def connect(self, module: str, schema: str, name: str, *arguments: str) -> tuple[int, int, str]:
        """The table's number, how many columns it has, and its declaration."""
        if module.lower() == "apivtab":
            entry = self._declared(schema, name, arguments)
        elif module.lower() == _ATTACHED:
            entry = self._attached(schema, name, arguments)
        else:
            raise self._fault(name)
        return entry.number, len(self.table(entry.number).endpoint.columns) + 1, entry.declaration

    def close(self) -> None:
        for source in self._sources.values():
            source.close()

    def _declared(self, schema: str, name: str, arguments: Sequence[str]) -> _Entry:
        profile, table, options = table_arguments(arguments, schema, name)
        surroundings = Surroundings.of(self._host)
        surroundings.enter()
        location = str(find_profile(profile).location)
        known = [loading for loading in reversed(self._loadings.values()) if loading.location == location]
        attached = [loading for loading in known if loading.schema and not options]
        alike = [loading for loading in known if (loading.options, loading.surroundings) == (options, surroundings)]
        # A file that was broken may have been mended since.
        usable = attached or [each for each in alike if not self._source(each.number).faults]
        loading = usable[0] if usable else self._keep(*self._load(profile, options, None))
        return self._entry(loading.number, table, follows=not options)

    def _attached(self, schema: str, name: str, arguments: Sequence[str]) -> _Entry:
        entry = self._entries.get(int(arguments[0])) if arguments and arguments[0].isdecimal() else None
        if entry is None or self._loadings[entry.loading].schema != schema.lower():
            raise ProgrammingError(
                f"{name} belongs to another connection. Store a table with USING apivtab(profile='...')."
            )
        return entry

    def _fault(self, name: str) -> Exception:
        for loading in {each.place: each for each in self._loadings.values() if each.schema}.values():
            for table, fault in self._source(loading.number).faults.items():
                if table.lower() == name.lower():
                    return fault.with_traceback(None)
        return ProgrammingError(f"no such table: {name}")

    def _make_schema(self, name: str) -> None:
        schema, files = name.lower(), {each.lower(): file for _, each, file in self._host.query("PRAGMA database_list")}
        if schema != "temp" and schema not in files:
            self._host.query(f"ATTACH ':memory:' AS {quoted(name)}")
        elif schema == "temp" or files[schema] or all(each.schema != schema for each in self._loadings.values()):
            raise ProgrammingError(f"the name {name} is taken. Attach the profile under another.")

    def _replaced(self, loading: _Loading, source: Source) -> list[str]:
        """The schema itself says what is there, since a rollback may have undone an earlier attach."""
        present = self._host.query(
            f"SELECT name, sql FROM {quoted(loading.schema or '')}.sqlite_master WHERE type <> 'trigger'"
        )
        wanted, replaced = {name.lower() for name in (*source.tables, *source.faults)}, []
        for name, sql in present:
            entry = self._entries.get(int(match[1])) if (match := _ATTACHED_NUMBER.search(sql or "")) else None
            if entry and self._loadings[entry.loading].location == loading.location:
                replaced.append(name)
            elif name.lower() in wanted:
                raise ProgrammingError(
                    f"there is a table {name} already. Attach {source.profile.name} under another name, given as "
                    "the third argument: apivtab_attach(PROFILE, OPTIONS, 'NAME')."
                )
        return replaced

    def _lead_stored_tables(self, loading: _Loading, source: Source) -> None:
        declarations = {name: declaration(table.endpoint) for name, table in source.tables.items()}
        for entry in list(self._entries.values()):
            is_same_profile = self._loadings[entry.loading].location == loading.location
            if entry.follows and is_same_profile and declarations.get(entry.table) == entry.declaration:
                self._remember(msgspec.structs.replace(entry, loading=loading.number))

    def _load(self, profile: str, options: str, schema: str | None) -> tuple[_Loading, Source]:
        surroundings = Surroundings.of(self._host)
        surroundings.enter()
        source = Source(profile, options, from_sql=True)
        location = str(source.profile.files.location)
        return _Loading(len(self._loadings), profile, location, options, surroundings, schema), source

    def _keep(self, loading: _Loading, source: Source) -> _Loading:
        self._remember(loading)
        self._sources[loading.number] = source
        return loading

    def _source(self, number: int) -> Source:
        if number not in self._sources:
            loading = self._loadings[number]
            loading.surroundings.enter()
            try:
                self._sources[number] = Source(loading.profile, loading.options, from_sql=True)
            finally:
                Surroundings.of(self._host).enter()
        return self._sources[number]

    def _entry(self, loading: int, name: str, *, follows: bool = False) -> _Entry:
        endpoint = self._source(loading).table(name).endpoint
        for entry in self._entries.values():
            if (entry.loading, entry.table, entry.follows) == (loading, endpoint.name, follows):
                return entry
        entry = _Entry(len(self._entries), loading, endpoint.name, declaration(endpoint), follows)
        self._remember(entry)
        return entry

    def _remember(self, fact: _Loading | _Entry) -> None:
        self._host.ask("remember", msgspec.msgpack.encode(fact))
        self._note(fact)

    def _note(self, fact: _Loading | _Entry) -> None:
        if isinstance(fact, _Loading):
            self._loadings[fact.number] = fact
        else:
            self._entries[fact.number] = fact

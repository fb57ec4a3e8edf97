"""How an API table is declared to SQLite, and how SQLite's constraints are spelled for the planner."""

import re
from collections.abc import Sequence

from apivtab.errors import ProgrammingError
from apivtab.profile import Endpoint
from apivtab.scan.plan import INSTANT
from apivtab.values.types import declared_type

# SQLITE_INDEX_CONSTRAINT_*
OPERATORS = {
    2: "=",
    4: ">",
    8: "<=",
    16: "<",
    32: ">=",
    64: "MATCH",
    65: "LIKE",
    66: "GLOB",
    67: "REGEXP",
    68: "<>",
    69: "IS NOT",
    70: "IS NOT NULL",
    71: "IS NULL",
    72: "IS",
    73: "LIMIT",
    74: "OFFSET",
}
_LAST_BIT = 63
_ARGUMENT = re.compile(r"""\s*(\w+)\s*=\s*(?:'((?:[^']|'')*)'|"((?:[^"]|"")*)"|([^'"]*?))\s*""", re.DOTALL)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def declaration(endpoint: Endpoint) -> str:
    """The last, hidden column is each row's identity. An API's rows have no rowid that would hold across scans."""
    columns = [
        f"{quoted(column.name)} {declared_type(column.kind)}"
        + (" HIDDEN" if column.hidden else "")
        + (f" COLLATE {INSTANT}" if column.kind.name == "datetime" else "")
        for column in endpoint.columns
    ]
    return f"CREATE TABLE x({', '.join(columns)}, apivtab_row BLOB HIDDEN PRIMARY KEY) WITHOUT ROWID"


def columns_used(bits: set[int], endpoint: Endpoint) -> set[int]:
    """SQLite's last bit stands for every column from there on."""
    return bits | set(range(_LAST_BIT, len(endpoint.columns))) if _LAST_BIT in bits else bits


def table_arguments(arguments: Sequence[str], schema: str, name: str) -> tuple[str, str, str]:
    """The profile, table and options in `CREATE VIRTUAL TABLE name USING apivtab(profile='...', table='...')`."""
    given = {"table": name, "options": ""}
    allowed = ("profile", "table", "options") if schema.lower() == "temp" else ("profile", "table")
    for argument in arguments:
        match = _ARGUMENT.fullmatch(argument)
        if match is None or match[1].lower() not in allowed:
            # The argument is not quoted back: it may be a secret.
            raise ProgrammingError(
                f"{name}: a stored table takes only profile='...' and table='...'. Give options in the environment, "
                "or make a table in temp, which also takes options='a=1;b=2'."
            )
        given[match[1].lower()] = (
            (match[2] or "").replace("''", "'") or (match[3] or "").replace('""', '"') or match[4] or ""
        )
    if "profile" not in given:
        raise ProgrammingError(
            f"{name}: name the profile, as in USING apivtab(profile='exchangerates', table='rates')."
        )
    return given["profile"], given["table"], given["options"]

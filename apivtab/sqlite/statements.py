"""The little that is read from SQL text. Planning is SQLite's."""

import re
from collections.abc import Mapping, Sequence

import apsw

_BLANK = r"(?:\s|--[^\n]*+|/\*.*?(?:\*/|\Z))*+"
_IS_BLANK = re.compile(rf"(?:{_BLANK};)*{_BLANK}", re.DOTALL).fullmatch
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/"""
_SEMICOLON = re.compile(rf"{_QUOTED}|(;)", re.DOTALL)
_FIRST_WORD = re.compile(rf"{_BLANK}(\w*)", re.DOTALL)
_FINAL_LIMIT = re.compile(r"\bLIMIT\s+(\d+|\?|:\w+)(?:(?:\s+OFFSET\s|\s*,)\s*(\d+|\?|:\w+))?[\s;]*\Z", re.IGNORECASE)


def split(sql: str) -> list[str]:
    """The statements of a script, without blank ones."""
    statements, start = [], 0
    for match in _SEMICOLON.finditer(sql) if ";" in sql else ():
        if match[1] and apsw.complete(sql[start : match.end()]):
            statements.append(sql[start : match.end()])
            start = match.end()
    return [statement.strip() for statement in (*statements, sql[start:]) if not _IS_BLANK(statement)]


def first_word(sql: str) -> str:
    match = _FIRST_WORD.match(sql)
    return match[1].upper() if match else ""


def reading_part(sql: str) -> str:
    """The SELECT of a CREATE TABLE ... AS or an INSERT; any other statement as it is."""
    if first_word(sql) in ("CREATE", "INSERT", "REPLACE"):
        for match in re.finditer(rf"{_QUOTED}|\b(SELECT|WITH)\b", sql, re.DOTALL | re.IGNORECASE):
            if match[1]:
                return sql[match.start() :]
    return sql


def with_views(sql: str, views: Mapping[str, str]) -> str:
    """Its text, and that of each view that it names, however indirectly."""
    named = [name for name in views if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE)]
    others = {name: text for name, text in views.items() if name not in named}
    return with_views("\n".join([sql, *(views[name] for name in named)]), others) if named else sql


def final_limit(sql: str, bindings: Sequence[object] | Mapping[str, object]) -> int | None:
    """LIMIT plus OFFSET, where they end the statement. It only ever holds read-ahead back."""
    match = _FINAL_LIMIT.search(sql[-200:])
    positional = [] if isinstance(bindings, Mapping) else list(bindings)
    named = bindings if isinstance(bindings, Mapping) else {}
    total = 0
    for count in reversed([count for count in match.groups() if count] if match else []):
        value = (
            int(count)
            if count.isdecimal()
            else positional.pop()
            if count == "?" and positional
            else named.get(count[1:])
        )
        if not isinstance(value, int) or value < 0:
            return None
        total += value
    return total or None


def is_in_row_value(column: str, sql: str) -> bool:
    """Whether it is one of the columns in `(a, b) IN (...)`."""
    found = re.findall(r"(?:\b(?:WHERE|AND|OR|ON)|\()\s*\(([^()]*+)\)\s*IN\b", sql, re.IGNORECASE)
    rows = (row.split(",") for row in found if "," in row)
    return any(name.rpartition(".")[2].strip().strip('"`[]').lower() == column.lower() for row in rows for name in row)


def is_compared_with_subquery(column: str, sql: str) -> bool:
    pattern = rf"""\b{re.escape(column)}["`\]]?\s*(?:==?|IN\b)\s*\(\s*(?:SELECT|WITH|VALUES)\b"""
    return re.search(pattern, sql, re.IGNORECASE) is not None

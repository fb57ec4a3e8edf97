"""The type objects and constructors that PEP 249 asks for."""

import datetime
from collections import UserString
from decimal import Decimal
from typing import Any

from apivtab.values.dates import instant_text

Date, Time, Timestamp, Binary = datetime.date, datetime.time, datetime.datetime, bytes

# polars casts a column to the type that a `str` code names. So dates say that they are text, and the codes of numbers
# only equal their names: a cast would round a value that does not fit.
TypeCode = str | UserString
_INTEGER, _REAL, _BOOLEAN = map(UserString, ("INTEGER", "REAL", "BOOLEAN"))
_OF_VALUE: dict[type, TypeCode] = {int: _INTEGER, float: _REAL, str: "TEXT", bytes: "BLOB"}
_BY_AFFINITY: dict[str, TypeCode] = {"INT": _INTEGER, "CHAR": "TEXT", "CLOB": "TEXT", "TEXT": "TEXT", "BLOB": "BLOB"}
_OWN_NAMES: dict[str, TypeCode] = {
    "DATE": "DATE TEXT",
    "DATETIME": "DATETIME TEXT",
    "TIMESTAMP": "DATETIME TEXT",
    "TIME": "TIME TEXT",
    "BOOLEAN": _BOOLEAN,
}


class _TypeObject:
    """Equal to each type code of its kind."""

    def __init__(self, *codes: str) -> None:
        self._codes = codes

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, TypeCode) and other in self._codes)

    def __hash__(self) -> int:
        return hash(self._codes)

    def __repr__(self) -> str:
        return f"<type {' or '.join(self._codes)}>"


STRING = _TypeObject("TEXT")
BINARY = _TypeObject("BLOB")
NUMBER = _TypeObject("INTEGER", "REAL", "BOOLEAN")
DATETIME = _TypeObject("DATE TEXT", "DATETIME TEXT", "TIME TEXT")
ROWID = _TypeObject("ROWID")


def DateFromTicks(ticks: float) -> datetime.date:
    return datetime.date.fromtimestamp(ticks)


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()


def TimestampFromTicks(ticks: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(ticks)


def type_code(declared: str | None, first_value: object) -> Any:
    """From the column's declaration or, for an expression, from its first value."""
    if not declared:
        return _OF_VALUE.get(type(first_value))
    declared = declared.upper()
    return _OWN_NAMES.get(declared.split()[0]) or next(
        (code for part, code in _BY_AFFINITY.items() if part in declared), _REAL
    )


def adapted(_cursor: object, number: int, value: object) -> object:
    """A parameter of a type that SQLite does not have, as API tables spell it. A naive time is taken as UTC."""
    if isinstance(value, datetime.datetime):
        return instant_text(value if value.tzinfo else value.replace(tzinfo=datetime.UTC))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value)
    raise TypeError(f"parameter {number} is a {type(value).__name__}, which SQLite cannot hold.")

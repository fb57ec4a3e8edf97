"""A document's values. Real ones have lists where maps belong and the reverse, so each is read through a guard."""

from typing import Any

Node = dict[str, Any]


class Unusable(Exception):
    """Why an operation makes no table."""


class Spelled(str):
    """A number with a fraction, as it was written: a version 1.10 is not 1.1."""


def mapping(value: object) -> Node:
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value) if isinstance(value, str | int) else ""

"""Where a scan stands, and what a page says about the rest."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl

from apivtab.errors import PagingError

_HEADER = "header:"
_LINK = re.compile(r"<([^>]*)>((?:\"[^\"]*\"|[^<\"])*)")
_RELATION = re.compile(r";\s*rel\s*=\s*(?:\"([^\"]*)\"|'([^']*)'|([^\s;,]+))", re.IGNORECASE)


class Position(NamedTuple):
    """Only the strategy in use gives `marker` a meaning: an address, a cursor, an offset or a page number."""

    marker: str | int | float | None = None
    pages: int = 0  # Read before this one.
    records: int = 0
    total: int | None = None  # As the latest reply that stated one had it.
    last_page: int | None = None
    stride: int = 0  # The records of the page before.
    largest: int = 0
    empty_run: int = 0
    is_announced: bool = False  # The page before said that more follow.


class Facts(NamedTuple):
    url: str
    headers: Mapping[str, str]
    records: int
    found: Mapping[str, object]  # By reply path.

    def at(self, path: str) -> object:
        """A reply path, `header:Name`, or `header:Link#relation`."""
        if not is_header(path):
            return self.found.get(path)
        name, _, relation = path[len(_HEADER) :].partition("#")
        value = self.headers.get(name.strip())
        if value is None or not (relation or name.strip().lower() == "link"):
            return value
        for link, parameters in _LINK.findall(value):
            relations = " ".join(map("".join, _RELATION.findall(parameters))).lower().split()
            if (relation.strip().lower() or "next") in relations:
                return link.strip()
        return None

    def count_at(self, path: str | None, param: str | None = None) -> int | None:
        """A number, the total that ends a Content-Range, or the value of `param` in a link."""
        value = self.at(path) if path else None
        if value is None or value == "":
            return None
        if param and "?" in str(value):
            value = dict(parse_qsl(str(value).partition("?")[2])).get(param, value)
        match = re.fullmatch(r"(?:.*\d/|\*/)?\s*(-?\d+|\*)(?:\.0*)?\s*", str(value))
        if match is None:
            raise PagingError(f"{path} should hold a count, but the reply has {str(value)!r} there. Mend the path.")
        return None if match[1].startswith(("*", "-")) else int(match[1])


def is_header(path: str) -> bool:
    return path.lower().startswith(_HEADER)


def is_set(value: object) -> bool:
    """Null, false, zero and empty do not count."""
    return value is not None and str(value).strip().lower() not in ("", "false", "0", "null", "no", "n")

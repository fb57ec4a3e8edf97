"""JSONPath filters and slices. Imported only by a path that has one, since jsonpath-ng is slow to load."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from jsonpath_ng.exceptions import JSONPathError
from jsonpath_ng.ext.parser import parse

from apivtab.errors import ProfileError


@lru_cache(maxsize=256)
def compile_query(brackets: str) -> Callable[[list[Any]], list[int]]:
    """A function from the elements of an array to the positions of those that `brackets` selects."""
    try:
        if "$" in re.sub(r"""'[^']*'|"[^"]*\"""", "", brackets):
            raise ValueError("a filter cannot look at $, only at @")
        query = parse("$" + brackets)
    except (JSONPathError, ValueError) as fault:
        raise ProfileError(
            f"the JSONPath step {brackets} cannot be read ({fault}). Write it like [?(@.n > 1 && @.kind == 'a')]"
        ) from None

    def positions(elements: list[Any]) -> list[int]:
        return [match.value for match in query.find(list(range(len(elements))))]

    def passes(element: object) -> bool:
        try:
            return bool(query.find([element]))
        except (TypeError, KeyError):  # An index into something that is not an array.
            return False
        except re.error as fault:
            raise ProfileError(f"the JSONPath step {brackets} has a bad regular expression: {fault}") from None

    def matches(elements: list[Any]) -> list[int]:
        # The round trip turns numbers that are kept as text into ones that compare.
        plain = msgspec.json.Decoder(float_hook=float).decode(msgspec.json.encode(elements))
        return [position for position, element in enumerate(plain) if passes(element)]

    return matches if brackets.startswith("[?") else positions

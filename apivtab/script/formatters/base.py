"""What a formatter is."""

from collections.abc import Callable
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

from apivtab.script.comparing import as_number
from apivtab.values.text import Text, derived, first_unset, plain, shown


class Formatter(NamedTuple):
    apply: Callable[..., Text]
    least: int
    most: int
    takes_unset: bool = False  # The others pass an unset value on, to be left out or reported where it lands.


def number_in(value: Text) -> Decimal:
    if absent := first_unset(value):
        raise ValueError(f"{absent.name} has no value")
    number = as_number(plain(value))
    if number is None:
        raise ValueError(f"{shown(value)} is not a number")
    return number


def on_text(compute: Callable[..., object], least: int = 0, most: int = 0) -> Formatter:
    def apply(*values: Text) -> Text:
        result = compute(*map(plain, values))
        return derived(str(result), chain(*values), bare=isinstance(result, int))

    return Formatter(apply, least, most)

"""How hard an API may be pressed: the spelling of `MaxConcurrency` and `RateLimit`, and the ones that a file sets."""

import math
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec import Struct

from apivtab.errors import OptionError
from apivtab.script.usage import Usage

NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_RATE = rf"{NUMBER}(?:\s*(?:/|per)\s*{NUMBER}?\s*(s|sec|second|m|min|minute|h|hr|hour|d|day)s?)?"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_Value = TypeVar("_Value")


class Rate(Struct, frozen=True):
    count: float
    seconds: float

    @property
    def interval(self) -> float:
        return self.seconds / self.count


class Ceilings(Struct, frozen=True):
    """The values that a profile's files set. The lowest holds for all its tables, unless the option is lower still."""

    concurrencies: tuple[int, ...] = ()
    rates: tuple[Rate, ...] = ()

    def with_those_of(self, usage: Usage) -> "Ceilings":
        return Ceilings(
            (*self.concurrencies, *_set_in(usage, "maxconcurrency", read_concurrency)),
            (*self.rates, *_set_in(usage, "ratelimit", read_rate)),
        )


def read_concurrency(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,5}", text.strip()):
        raise OptionError(f"option MaxConcurrency must be a whole number, 1 or more, not {text!r}.")
    return int(text)


def read_rate(text: str) -> Rate:
    match = re.fullmatch(_RATE, text.strip().lower())
    rate = Rate(float(match[1]), float(match[2] or 1) * _SECONDS[(match[3] or "s")[0]]) if match else None
    if rate is None or not 0 < rate.count < math.inf or not 0 < rate.seconds < math.inf:
        raise OptionError(f"option RateLimit must look like 10/s, 100/min or 5000/h, not {text!r}.")
    return rate


def _set_in(usage: Usage, setting: str, read: Callable[[str], _Value]) -> Iterator[_Value]:
    for text, place in usage.constants(setting):
        try:
            yield read(text)
        except OptionError as error:
            raise place.fault(str(error).removeprefix("option ")) from None

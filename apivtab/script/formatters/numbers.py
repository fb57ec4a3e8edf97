"""Arithmetic, in decimal."""

import decimal
import operator
from collections.abc import Callable
from decimal import Decimal

from apivtab.script.formatters.base import Formatter, number_in
from apivtab.values.text import Text, derived, literal, plain, unset


def _arithmetic(compute: Callable[[Decimal, Decimal], Decimal], default: str) -> Formatter:
    def apply(value: Text, other: Text = ()) -> Text:
        if not plain(value):
            # A reply's last page may hold no number to go on from.
            return unset(value[0].name if value else "")
        with decimal.localcontext(prec=40):
            result = compute(number_in(value), number_in(other or literal(default))).normalize()
        if abs(result.adjusted()) > 400:
            raise ValueError("the result has too many digits")
        return derived(f"{result or Decimal(0):f}", value + other, bare=True)

    return Formatter(apply, 0, 1)


def _rounding(mode: str) -> Formatter:
    return _arithmetic(lambda number, places: number.quantize(Decimal(1).scaleb(-int(places)), mode), "0")


FORMATTERS = {
    "add": _arithmetic(operator.add, "1"),
    "subtract": _arithmetic(operator.sub, "1"),
    "multiply": _arithmetic(operator.mul, "1"),
    "divide": _arithmetic(operator.truediv, "1"),
    "modulus": _arithmetic(operator.mod, "1"),
    "round": _rounding(decimal.ROUND_HALF_UP),
    "floor": _rounding(decimal.ROUND_FLOOR),
    "ceiling": _rounding(decimal.ROUND_CEILING),
    "abs": _arithmetic(lambda number, _: abs(number), "0"),
}

"""Tests, and choices between values."""

import operator
from collections.abc import Callable

from apivtab.script.comparing import holds, is_true, matches
from apivtab.script.formatters.base import Formatter
from apivtab.values.text import Text, is_unset, literal, not_yet, plain


def _test(predicate: Callable[..., bool], operands: int = 1) -> Formatter:
    def apply(value: Text, *arguments: Text) -> Text:
        outcome = predicate(plain(value), *map(plain, arguments[:operands]))
        choices = arguments[operands:]
        if not choices:
            return literal(str(outcome).lower())
        return choices[0] if outcome else choices[1] if len(choices) > 1 else ()

    return Formatter(apply, operands, operands + 2, takes_unset=True)


def _fallback(applies: Callable[[Text], bool]) -> Formatter:
    def apply(value: Text, otherwise: Text = (), present: Text | None = None) -> Text:
        return otherwise if applies(value) else value if present is None else present

    return Formatter(apply, 0, 2, takes_unset=True)


FORMATTERS = {
    "def": _fallback(is_unset),
    "empty": _fallback(lambda value: not plain(value)),
    "allownull": Formatter(lambda value: not_yet(value[0].name) if is_unset(value) else value, 0, 0, takes_unset=True),
    "contains": _test(operator.contains),
    "startswith": _test(str.startswith),
    "endswith": _test(str.endswith),
    "equals": _test(operator.eq),
    "ifequal": _test(operator.eq),
    "notequals": _test(operator.ne),
    "greaterthan": _test(lambda left, right: holds(left, ">", right)),
    "lessthan": _test(lambda left, right: holds(left, "<", right)),
    "and": _test(lambda left, right: is_true(left) and is_true(right)),
    "or": _test(lambda left, right: is_true(left) or is_true(right)),
    "not": _test(lambda text: not is_true(text), 0),
    "iftrue": _test(is_true, 0),
    "ifmatches": _test(lambda text, pattern: matches(text, pattern, "glob")),
}

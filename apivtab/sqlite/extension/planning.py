"""Answers SQLite's questions about a table's plans."""

import re
from collections.abc import Callable
from typing import Any

from apivtab.scan import Constraint, Table, choose_plan
from apivtab.sqlite.schema import OPERATORS, columns_used

# A table's column, and what it is compared with: a literal's bytes, `_LIST`, or None for any other expression.
_Value = tuple[Table, int, object]
_LIST = object()
_PLAN_NUMBER = re.compile(r'VIRTUAL TABLE INDEX (\d+):\{"columns"')


class Planning:
    def __init__(self) -> None:
        # While `passed_over` listens, by plan number: the values that SQLite showed, and those that the plan sends.
        self._heard: list[tuple[list[_Value], list[_Value]]] | None = None
        # The latest table and columns to be planned, and the terms that a join had yet to give a value.
        self._awaited: tuple[Table | None, int, list[Constraint]] = (None, 0, [])

    def plan(self, table: Table, shown: list[Any], order: list[Any], distinct: int, bits: int) -> tuple[object, ...]:
        constraints = [
            Constraint(column, OPERATORS.get(op, "a function"), bool(usable), collation, bool(is_in), value is not None)
            for column, op, usable, collation, is_in, value in shown
        ]
        constraints += self._awaited_around(table, bits, constraints)
        used = columns_used({bit for bit in range(64) if bits >> bit & 1}, table.endpoint)
        # GROUP BY and DISTINCT come as an order too, but gain nothing from the server's.
        choice = choose_plan(table, constraints, used, [(-1 if distinct else at, bool(down)) for at, down in order])
        plan, number = choice.plan, 0
        terms = list(zip(choice.arguments, plan.terms, strict=True))
        if self._heard is not None:
            number = len(self._heard)
            values: list[_Value] = [(table, column, _LIST if is_in else value) for column, *_, is_in, value in shown]
            self._heard.append((values, [values[n] for (n, _), term in terms if term.use == "send"]))
        arguments = [(*argument, term.is_list) for argument, term in terms]
        return arguments, number, plan.to_text(), float(choice.cost), choice.rows, plan.order is not None

    def _awaited_around(self, table: Table, bits: int, shown: list[Constraint]) -> list[Constraint]:
        """Older versions price the branches of an OR just after the table, and without the terms around the OR.

        In `k JOIN t ON t.repo = k.repo AND (x = 1 OR y = 2)` they would then read `t` first, under its default repo.
        These terms only raise the price of a plan that lacks them.
        """
        earlier = self._awaited[2] if shown and self._awaited[:2] == (table, bits) else []
        around = [each for each in earlier if all(each.column != other.column for other in shown)]
        self._awaited = (table, bits, around + [each for each in shown if not each.usable])
        return around

    def passed_over(self, query_plan: Callable[[], list[str]]) -> set[str]:
        """The columns with a value that SQLite shows while it plans a statement, but to none of the plans it takes.

        Older versions price an OR's branches without the terms around it, and so leave unsplit an OR such as that of
        `repo = 'a' AND (state = 'open' AND x = 1 OR state = 'closed' AND x = 2)`.
        """
        heard = self._heard = []
        self._awaited = (None, 0, [])
        try:
            steps = " ".join(query_plan())
        finally:
            self._heard = None
        taken = set(map(int, _PLAN_NUMBER.findall(steps)))
        seen = {value for number, (shown, _) in enumerate(heard) if number in taken for value in shown}
        return {
            table.endpoint.columns[column].name
            for _, sent in heard
            for table, column, value in sent
            # SQLite makes a list of `state = 'open' OR state = 'closed'`.
            if seen.isdisjoint([(table, column, value), (table, column, _LIST)])
        }

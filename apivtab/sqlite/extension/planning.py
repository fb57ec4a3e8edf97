"""Answers SQLite's questions about a table's plans."""

from collections.abc import Callable
from typing import Any

from apivtab.scan import Constraint, Table, choose_plan
from apivtab.sqlite.schema import OPERATORS, columns_used


class Planning:
    def __init__(self) -> None:
        # While `passed_over` listens: for each plan's text, the columns for which it sends a constant or a list.
        self._offered: dict[str, set[str]] | None = None

    def plan(self, table: Table, shown: list[Any], order: list[Any], distinct: int, bits: int) -> tuple[object, ...]:
        constraints = [
            Constraint(column, OPERATORS.get(operator, "a function"), bool(usable), collation, bool(is_in), bool(known))
            for column, operator, usable, collation, is_in, known in shown
        ]
        used = columns_used({bit for bit in range(64) if bits >> bit & 1}, table.endpoint)
        # GROUP BY and DISTINCT come as an order too, but gain nothing from the server's.
        choice = choose_plan(table, constraints, used, [(-1 if distinct else at, bool(down)) for at, down in order])
        plan, text = choice.plan, choice.plan.to_text()
        if self._offered is not None:
            sent = (term.column for term in plan.terms if term.use == "send" and (term.is_literal or term.is_list))
            self._offered.setdefault(text, set()).update(table.endpoint.columns[index].name for index in sent)
        arguments = [(*argument, term.is_list) for argument, term in zip(choice.arguments, plan.terms, strict=True)]
        return arguments, text, float(choice.cost), choice.rows, plan.order is not None

    def passed_over(self, query_plan: Callable[[], list[str]]) -> set[str]:
        """The columns whose values SQLite shows while it plans a statement, and then hands to no scan.

        Older versions price an OR's branches without the terms around it, and so leave unsplit an OR such as that of
        `repo = 'a' AND (state = 'open' AND x = 1 OR state = 'closed' AND x = 2)`.
        """
        offered: dict[str, set[str]] = {}
        self._offered = offered
        try:
            steps = query_plan()
        finally:
            self._offered = None
        chosen = [columns for text, columns in offered.items() if any(text in step for step in steps)]
        return set[str]().union(*offered.values()).difference(*chosen)

"""Runs a script once, for one value of `rows@next`, and gives its rows in batches."""

from collections.abc import Iterator, Mapping

from apivtab.script.evaluator import Evaluator
from apivtab.script.host import Host
from apivtab.script.items import Item, Row, Scope
from apivtab.script.limits import MAX_TEXT, Steps
from apivtab.script.names import NEXT
from apivtab.script.next_page import NextPage
from apivtab.script.statements import Executor
from apivtab.script.usage import Usage
from apivtab.values.secrets import MASK
from apivtab.values.text import Origin, Text, is_unset

_BATCH_ROWS = 1000


class Run:
    def __init__(self, usage: Usage, inputs: Mapping[str, Text], host: Host) -> None:
        self._usage = usage
        self._host = host
        self._evaluator = Evaluator(usage, Scope(inputs), Steps(), host.outside)
        self._next_page = NextPage(inputs.get(NEXT), usage.next_comes_late)
        self._columns = {name: (index, convert) for index, (name, convert) in enumerate(host.columns.items())}
        self._batch_characters = 0

    @property
    def next(self) -> Text | None:
        """The `rows@next` that asks for another page, if the run so far has set one."""
        return self._next_page.following(self._evaluator.first_page_default)

    def batches(self) -> Iterator[list[Row]]:
        rows: list[Row] = []
        for output in Executor(self._evaluator, self._host, self._next_page).script(self._usage.script):
            is_row = isinstance(output, Item)
            if isinstance(output, Item):
                rows.append(self._row(output))
            if rows and (not is_row or len(rows) >= _BATCH_ROWS or self._batch_characters > MAX_TEXT):
                yield rows
                rows, self._batch_characters = [], 0
            if isinstance(output, list):
                yield output
        if rows:
            yield rows

    def _row(self, item: Item) -> Row:
        stack = self._evaluator.scope.stack
        # Columns that were set for an outer call's result hold for the inner results too.
        items = stack[1:] if item is stack[-1] and len(stack) > 1 else [item]
        row = list(item.cells or [None] * len(self._columns))
        for each in items:
            for name in each.values.keys() & self._columns.keys():
                value, (index, convert) = each.values[name], self._columns[name]
                text = "".join([MASK if p.secret and p.origin < Origin.DATA else p.text for p in value])
                row[index] = None if is_unset(value) else convert(text)
                self._batch_characters += len(text)
        return tuple(row)

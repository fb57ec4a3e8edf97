"""Fields that a whole page answers for: a header, or a value that a script maps from beside the rows."""

import re
from collections.abc import Container, Sequence

from msgspec.structs import replace

from apivtab.documents import Field, Shape
from apivtab.paging import Facts
from apivtab.paging.facts import is_header
from apivtab.script.host import Call
from apivtab.script.items import Row
from apivtab.script.names import NEXT
from apivtab.values.types import converter

_RELATIVE = re.compile(r"(?:\$\.)?\w[\w.@/-]*")


class PageValues:
    """`fields` end with the call's own. `columns` are the table's, which never stand for a value of the page."""

    def __init__(self, call: Call, fields: Sequence[Field], columns: Container[str]) -> None:
        # `meta/next` and `$.meta.next` may start at the row or the root. A wrong guess would end paging unseen.
        mapped = {path for name, path in call.mapped.items() if call.primary and name not in columns}
        self._from_root = tuple(path for path in call.fields if path in mapped and _RELATIVE.fullmatch(path))
        self._next_path = call.mapped.get(NEXT)
        first_own = len(fields) - len(call.fields)
        self._fields = [
            (index, field)
            for index, field in enumerate(fields)
            if is_header(field.path) or (index >= first_own and field.path in self._from_root)
        ]

    def widened(self, shape: Shape) -> Shape:
        """The shape that also reads these values, and looks for no header when it detects the rows."""
        declared = tuple(path for path in shape.declared if not is_header(path))
        return replace(shape, declared=declared, facts=(*shape.facts, *self._from_root))

    def added_to(self, rows: list[Row], facts: Facts) -> list[Row]:
        """The rows' own values come first: in XML, `header:` may be no more than a prefix."""
        for index, field in self._fields:
            value = converter(field.kind)(self._at(field.path, facts))
            if value is not None and all(row[index] is None for row in rows):
                rows = [(*row[:index], value, *row[index + 1 :]) for row in rows]
        return rows

    def _at(self, path: str, facts: Facts) -> object:
        """To paging, `header:Link` is the next address. A script that takes the header apart needs all of it."""
        if is_header(path) and "#" not in path and path != self._next_path:
            return facts.headers.get(path.partition(":")[2].strip())
        return facts.at(path)

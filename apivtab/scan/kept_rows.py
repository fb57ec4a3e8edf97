"""Rows that a statement reads again and again, as the inner table of a join. SQLite builds no index on those."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import msgspec

from apivtab.scan.comparisons import Likeness
from apivtab.scan.spill import Spill, Spot
from apivtab.script.items import Row
from apivtab.values.types import SqlValue

_ROW_BYTES = 100
_VALUE_BYTES = 50
_decode = msgspec.msgpack.Decoder(list[tuple[object, ...]]).decode


class KeptRows:
    """Takes from `batches` only as far as a reader goes. `finders` are (place in the row, likeness)."""

    def __init__(self, batches: Iterator[list[Row]], finders: Sequence[tuple[int, Likeness]], spill: Spill) -> None:
        self._batches = batches
        self._finders = finders
        self._spill = spill
        self._blocks: dict[Hashable, list[list[Row] | Spot]] = {}
        self._failure: Exception | None = None
        self.is_complete = False

    def matching(self, values: Sequence[SqlValue]) -> Iterator[list[Row]]:
        key = tuple([alike(value) for (_, alike), value in zip(self._finders, values, strict=True)])
        given = 0
        while True:
            blocks = self._blocks.get(key, ())
            if given < len(blocks):
                block = blocks[given]
                given += 1
                yield block if isinstance(block, list) else _decode(self._spill.read(block))  # type: ignore[misc]
            elif self.is_complete:
                return
            else:
                self._take_batch()

    def _take_batch(self) -> None:
        if self._failure:
            raise self._failure
        try:
            rows = next(self._batches, None)
        except Exception as error:
            # A generator that has failed would next look as if it had ended.
            self._failure = error
            raise
        if rows is None:
            self.is_complete = True
            return
        groups: defaultdict[tuple[Hashable, ...], list[Row]] = defaultdict(list)
        keys = zip(*([alike(row[place]) for row in rows] for place, alike in self._finders), strict=True)
        for key, row in zip(keys, rows, strict=False):
            groups[key].append(row)
        size = len(msgspec.msgpack.encode(rows)) + len(rows) * (_ROW_BYTES + _VALUE_BYTES * len(rows[0]))
        blocks = groups if self._finders else {(): rows}
        in_memory = self._spill.has_room(size)
        for key, block in blocks.items():
            self._blocks.setdefault(key, []).append(
                block if in_memory else self._spill.write(msgspec.msgpack.encode(block))
            )

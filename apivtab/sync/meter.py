"""Turns the pages that arrive into progress: rows, share done and time left."""

import threading
import time
from collections.abc import Callable

from apivtab.sync.report import Progress


class Meter:
    """Read-ahead may report pages from other threads."""

    def __init__(self, table: str, show: Callable[[Progress], None] | None) -> None:
        self.parts_due = 1
        self.parts_done = 0
        self._table = table
        self._show = show
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._rows = 0
        self._first: tuple[float, float] | None = None

    def page(self, rows: int, share: float | None) -> None:
        if self._show is None:
            return
        with self._lock:
            self._rows += rows
            seconds = time.monotonic() - self._began
            if self.parts_due > 1:
                share = (self.parts_done + (share or 0)) / self.parts_due
            left = None
            if share is not None:
                # From the first share known, since a run that resumes does not start at nothing.
                since, start = self._first = self._first or (seconds, share)
                left = (seconds - since) * (1 - share) / (share - start) if share > start else None
            self._show(Progress(self._table, self._rows, seconds, share, left))

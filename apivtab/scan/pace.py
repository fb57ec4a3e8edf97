"""How far read-ahead may run."""

import math

# On a server this quick, more threads only take the processor from the reader.
_QUICK_SECONDS = 0.008
_QUICK_WINDOW = 2
_WINDOW_BYTES = 24 << 20


class Pace:
    """What has been read so far, of pages or of join keys. `widest` is the most that may ever be started ahead."""

    def __init__(self, widest: int, limit: int | None) -> None:
        self._widest = widest
        self.limit = limit
        self.rows = 0
        self.replies = 0
        self._quickest = math.inf
        self._recent = 0.0
        self._largest = 1

    @property
    def is_slow(self) -> bool:
        return _QUICK_SECONDS < self._quickest < math.inf or self._recent > 4 * _QUICK_SECONDS

    def note(self, seconds: float, size: int) -> None:
        self.replies += 1
        self._quickest = min(self._quickest, seconds)
        self._recent += (seconds - self._recent) / 4
        self._largest = max(self._largest, size)

    def ahead(self, read: int) -> int:
        """How many may be started beyond the one now asked for, when `read` came before it."""
        window = min(read, self._widest if self.is_slow else min(_QUICK_WINDOW, self._widest))
        if window and self.limit is not None and self.rows < self.limit:
            # Once the reader has gone past the limit, it was not a limit on these rows.
            needed = math.ceil((self.limit - self.rows) * read / self.rows) if self.rows else window + 1
            window = min(window, needed - 1)
        return min(window, _WINDOW_BYTES // self._largest)

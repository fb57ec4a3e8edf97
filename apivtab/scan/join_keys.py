"""Read-ahead over the keys of an IN list or a join."""

from collections.abc import Callable, Iterable
from itertools import islice

from apivtab.scan.binding import Key
from apivtab.scan.pace import Pace

_FORESIGHT = 4  # A rehearsal looks for this many times the keys read so far.
_LEAST_FORESIGHT = 64


class JoinKeys:
    """The keys that one plan has been run with, and those that it will probably be run with next."""

    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self.read: set[int] = set()
        self._coming: dict[Key, bool] = {}  # Whether each has been started.
        self._has_rehearsed = False
        self._is_settled = False  # Another rehearsal would tell nothing.
        self._stopped_short = False

    def expect(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if hash(repr(key)) not in self.read:
                self._coming.setdefault(key, False)

    def has_read(self, key: Key) -> bool:
        return hash(repr(key)) in self.read

    @property
    def wants_more(self) -> bool:
        return len(self._coming) < max(_FORESIGHT * len(self.read), _LEAST_FORESIGHT)

    def arrive(self, key: Key, rehearse: Callable[[], bool] | None, start: Callable[[Key, int], None]) -> None:
        """The reader asks for a new key. `rehearse` calls `expect`, and says whether it reached the statement's end."""
        before = len(self.read)
        self.read.add(hash(repr(key)))
        if self._has_rehearsed and key in self._coming and key != next(iter(self._coming)):
            # The reader has passed a key by, so which keys it needs depends on the rows that they bring.
            self._coming.clear()
            self._is_settled = True
        self._coming.pop(key, None)
        ahead = self.pace.ahead(before)
        if not ahead:
            return
        requests = max(self.pace.replies // before, 1)
        start(key, requests)
        running_out = len(self._coming) < (1 if self._stopped_short else ahead)
        if rehearse and running_out and self.pace.is_slow and not self._is_settled:
            self._has_rehearsed, self._is_settled = True, rehearse()
            self._stopped_short = self.wants_more
        for coming, started in list(islice(self._coming.items(), ahead)):
            if not started:
                self._coming[coming] = True
                start(coming, requests)

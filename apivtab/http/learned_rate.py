"""The rate that a server puts up with, where it only shows that by refusing."""

import math
from collections import deque

_RECENT_SECONDS = 2
# A first refusal after fewer replies than this says little about a rate.
_TELLING_COUNT = 8
# The rate has doubled again after this many times the wait that the server asked for, and soon holds nothing back.
_WAITS_TO_DOUBLE, _WAITS_TO_DOUBLE_A_GUESS = 12, 5
_LONGEST_WAIT_COUNTED = 5


class LearnedRate:
    """Fewer requests at once are no answer to a server that counts them by the second: even one may be too quick.

    So a refusal that names a wait also spaces the next requests out. Not for use by two threads at once.
    """

    def __init__(self) -> None:
        self._served: deque[float] = deque(maxlen=256)
        self._rate = math.inf
        self._since = -math.inf
        self._doubling = 1.0
        self._last_taken = -math.inf

    def served(self, now: float) -> None:
        self._served.append(now)

    def refused(self, now: float, wait: float) -> None:
        recent = [moment for moment in self._served if moment > now - _RECENT_SECONDS]
        rate, waits = self._rate_at(now), _WAITS_TO_DOUBLE_A_GUESS
        if len(recent) >= (2 if now < self._since + self._doubling else _TELLING_COUNT) and now > recent[0]:
            # Read-ahead widens as it goes, so the later half may tell more than the whole.
            later = [moment for moment in recent if moment > (recent[0] + now) / 2]
            seen = max(len(recent), 2 * len(later)) / (now - recent[0])
            # Requests that were spaced out showed the limit itself. Others showed a burst.
            rate, waits = (0.7 * min(seen, rate), _WAITS_TO_DOUBLE) if rate < 1.5 * seen else (seen / 2, waits)
        self._served.clear()
        self._rate, self._since, self._doubling = rate, now + wait, waits * min(wait, _LONGEST_WAIT_COUNTED)

    def delay(self, now: float) -> float:
        """The seconds until the next request may go."""
        return 0 if self._rate == math.inf else max(self._last_taken + 1 / self._rate_at(now) - now, 0)

    def take(self, now: float) -> None:
        self._last_taken = now

    def _rate_at(self, now: float) -> float:
        return self._rate * (1 + (max(now - self._since, 0) / self._doubling) ** 3)

"""How many requests an origin gets at once, and how often."""

import logging
import math
import threading
import time

import msgspec

from apivtab.http.cancel import Cancel
from apivtab.http.learned_rate import LearnedRate
from apivtab.http.pushback import Pushback
from apivtab.http.settings import Settings
from apivtab.profile.ceilings import Rate

_LONG_WAIT = 2
# A spent quota may be that of one endpoint only. Sooner than wait longer than this on a guess, we ask.
_LONGEST_UNASKED_WAIT = 60
# Requests that leave exactly on time can arrive a little bunched.
_PACE_MARGIN = 1.02


def announce(seconds: float, reason: str) -> None:
    level = logging.WARNING if seconds >= _LONG_WAIT else logging.INFO
    logging.getLogger("apivtab").log(level, "waiting %g s: %s", round(seconds, 0 if seconds >= 10 else 1), reason)


class _Pace:
    """Spaces requests evenly, which keeps within the rate however the server draws its windows."""

    def __init__(self, rate: Rate) -> None:
        self._interval = rate.interval * _PACE_MARGIN
        self._next = -math.inf
        self._lock = threading.Lock()

    def take(self, now: float) -> float:
        """Takes the turn and returns 0, or returns the seconds until there is one."""
        with self._lock:
            if now < self._next:
                return self._next - now
            self._next = now + self._interval
            return 0


# Every connection of the process that has the same rate for an origin shares it, and it outlives them all.
_paces: dict[tuple[str, Rate], _Pace] = {}


class Turn(msgspec.Struct, frozen=True):
    round: int
    # How many turns had been given, if no other was under way when this one began.
    sole_number: int | None


class Throttle:
    """The gate to one origin. The oldest request goes first, so one that was refused is not starved by later ones."""

    def __init__(self, origin: str, settings: Settings) -> None:
        self._origin = origin
        self._most = settings.max_concurrency
        self._max_wait = min(settings.max_wait, _LONGEST_UNASKED_WAIT)
        self._changed = threading.Condition()
        self._waiting: list[int] = []
        self._active = self._given = 0
        self._is_reserved = False
        self._limit = float(self._most)
        self._refused_at = math.inf
        self._quota = math.inf
        self._round = 0
        self._learned = LearnedRate()
        self._paused_until = self._announced_until = -math.inf
        self._pace = _paces.setdefault((origin, settings.rate), _Pace(settings.rate)) if settings.rate else None

    def enter(self, ticket: int, cancel: Cancel, *, alone: bool = False) -> Turn:
        """Waits for a turn; with `alone`, for one during which no other is given."""
        with self._changed:
            if self._waiting or self._delay(alone) != 0:
                self._queue(ticket, cancel, alone)
            self._active += 1
            self._given += 1
            self._is_reserved = alone
            self._learned.take(time.monotonic())
            return Turn(self._round, self._given if self._active == 1 else None)

    def was_alone(self, turn: Turn) -> bool:
        return turn.sole_number == self._given

    def keep_pace(self, cancel: Cancel) -> None:
        """Before a second request within one turn."""
        while self._pace and (delay := self._pace.take(time.monotonic())):
            cancel.sleep(self._held_back(delay))

    def leave(self, turn: Turn, pushback: Pushback | None) -> None:
        with self._changed:
            if pushback is not None:
                self._learn(turn.round, pushback)
            self._active -= 1
            self._is_reserved = False
            self._changed.notify_all()

    def pause(self, seconds: float, *, announced: bool = False) -> None:
        """Holds back every request to the origin."""
        with self._changed:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)
            if announced:
                self._announced_until = self._paused_until

    def _learn(self, entered: int, pushback: Pushback) -> None:
        self._quota = math.inf if pushback.remaining is None else pushback.remaining
        if pushback.throttled:
            # Requests that were in flight together are refused together; that is one signal.
            if entered == self._round:
                self._round += 1
                self._refused_at = min(self._limit, self._active)
                self._limit = max(self._refused_at / 2, 1)
                if pushback.wait and pushback.remaining is None:
                    self._learned.refused(time.monotonic(), pushback.wait)
            return
        if entered == self._round:
            self._learned.served(time.monotonic())
        # One more for each full round of successes, and ten times as warily next to the level that was refused.
        wary = self._refused_at - 1 <= self._limit < self._refused_at + 1
        self._limit = min(self._limit + (0.1 if wary else 1) / self._limit, self._most)
        if pushback.remaining == 0 and pushback.wait and pushback.wait <= self._max_wait:
            self.pause(pushback.wait)

    def _queue(self, ticket: int, cancel: Cancel, alone: bool) -> None:
        self._waiting.append(ticket)
        try:
            with cancel.waking(self._wake):
                while (delay := self._delay(alone) if ticket == min(self._waiting) else None) != 0:
                    self._changed.wait(delay and min(delay, threading.TIMEOUT_MAX))
                    cancel.check()
        finally:
            self._waiting.remove(ticket)
            if cancel.is_set() and not self._waiting and self._paused_until > time.monotonic() + _LONG_WAIT:
                # Whoever gave up on a long wait may well try again; let the server say whether it still applies.
                self._paused_until = self._announced_until = -math.inf
            self._changed.notify_all()

    def _delay(self, alone: bool) -> float | None:
        """0 if the next request may go now, else the seconds to wait, or None to wait for a reply."""
        now = time.monotonic()
        if now < self._paused_until:
            return self._announced(self._paused_until - now, f"the rate limit of {self._origin} is used up.")
        if self._is_reserved or self._active >= (1 if alone else max(min(int(self._limit), self._quota), 1)):
            return None
        if delay := self._learned.delay(now):
            return delay
        return self._held_back(self._pace.take(now)) if self._pace else 0

    def _held_back(self, seconds: float) -> float:
        return self._announced(seconds, f"RateLimit holds back the next request to {self._origin}.")

    def _announced(self, seconds: float, reason: str) -> float:
        until = time.monotonic() + seconds
        if seconds >= _LONG_WAIT and until > self._announced_until + 1:
            self._announced_until = until
            announce(seconds, reason)
        return seconds

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

"""Ending a statement's requests from another thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from apivtab.errors import Interrupted


class Cancel:
    """Once set, every wait of the requests that use it ends with Interrupted."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._wakers: list[Callable[[], None]] = []

    def set(self) -> None:
        self._event.set()
        for wake in self._wakers.copy():
            wake()

    def is_set(self) -> bool:
        return self._event.is_set()

    def check(self) -> None:
        if self._event.is_set():
            raise Interrupted("the statement was interrupted.")

    def sleep(self, seconds: float) -> None:
        self._event.wait(min(seconds, threading.TIMEOUT_MAX))
        self.check()

    @contextmanager
    def waking(self, wake: Callable[[], None]) -> Iterator[None]:
        """Has `set` call `wake` while the block runs."""
        self._wakers.append(wake)
        try:
            self.check()
            yield
        finally:
            self._wakers.remove(wake)

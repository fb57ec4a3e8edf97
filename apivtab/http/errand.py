"""Work that must not, or cannot, be stopped halfway. It gets a thread of its own, so that waiting for it can be."""

import atexit
import contextlib
import copy
import logging
import sys
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from apivtab.errors import Error
from apivtab.http.cancel import Cancel

# The seconds for which an exiting process waits for an errand that must finish: without a word, and then with one.
_QUIET_GRACE, _GRACE = 0.6, 15
_exit_is_urgent = threading.Event()

Result = TypeVar("Result")


def hurry_exit() -> None:
    """For a program that catches Ctrl-C itself, and then ends."""
    _exit_is_urgent.set()


class Errand(Generic[Result]):
    """Any number of threads may wait for it. The Cancel that `work` gets is set when the last of them gives up."""

    def __init__(self, work: Callable[[Cancel], Result], *, must_finish: bool = False) -> None:
        self._cancel = Cancel()
        self._waiters: list[threading.Event] = []
        self._outcome: Result | BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), name="apivtab-errand", daemon=True)
        if must_finish:
            atexit.register(self._finish)
        self._thread.start()

    @property
    def done(self) -> bool:
        return self._outcome is not None

    def result(self, cancel: Cancel) -> Result:
        woken = threading.Event()
        self._waiters.append(woken)
        try:
            with cancel.waking(woken.set):
                if not self.done:
                    woken.wait()
            cancel.check()
        finally:
            self._waiters.remove(woken)
            if not self._waiters:
                self._cancel.set()
        if isinstance(self._outcome, BaseException):
            # Each waiter's statement writes its table's name into the error that it gets.
            raise copy.copy(self._outcome) if isinstance(self._outcome, Error) else self._outcome
        assert self._outcome is not None
        return self._outcome

    def _run(self, work: Callable[[Cancel], Result]) -> None:
        try:
            self._outcome = work(self._cancel)
        except BaseException as error:
            self._outcome = error
        atexit.unregister(self._finish)
        for woken in self._waiters.copy():
            woken.set()

    def _finish(self) -> None:
        self._cancel.set()
        was_interrupted = _exit_is_urgent.is_set() or isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        with contextlib.suppress(KeyboardInterrupt):
            self._thread.join(_QUIET_GRACE)
            if not self.done and not was_interrupted:
                logging.getLogger("apivtab").warning("waiting up to %d s for a new refresh token, to save it.", _GRACE)
                self._thread.join(_GRACE)

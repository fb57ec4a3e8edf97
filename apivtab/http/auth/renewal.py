"""One call for a token, shared by all the requests that need it."""

import atexit
import copy
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from apivtab.errors import Error
from apivtab.http.cancel import Cancel

# How long an exiting process waits for the reply that replaces a refresh token it has spent.
_GRACE = 3

Result = TypeVar("Result")


class Renewal(Generic[Result]):
    """It has its own thread, because the statement that started it may end while a single-use token is in flight."""

    def __init__(self, work: Callable[[Cancel], Result], *, must_finish: bool) -> None:
        self._cancel = Cancel()
        self._waiters: list[threading.Event] = []
        self._outcome: Result | BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), name="apivtab-token", daemon=True)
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
        self._thread.join(_GRACE)

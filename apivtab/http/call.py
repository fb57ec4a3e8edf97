"""One request while it is on the wire: its limits of time and size, and the way to stop it from another thread."""

import contextlib
import math
import socket
import time
from contextvars import ContextVar
from typing import Any

from apivtab.http.body import too_large
from apivtab.http.cancel import Cancel

# A reply earns a second for each of these that arrives, so a large one can finish and a trickle cannot.
_BYTES_PER_EXTRA_SECOND = 1 << 20
_FRAMING_ALLOWANCE = 4 << 20

# A pool picks the connection, so this is how the connection learns whom it serves.
current_call: ContextVar["Call"] = ContextVar("current_call")


class Call:
    """`target` is what goes in the request line."""

    def __init__(self, target: str, timeout: float | None, size_limit: int, cancel: Cancel) -> None:
        self.target = target
        self.timeout = timeout
        self.cancel = cancel
        self.received = 0
        self.has_connected = False
        self._size_limit = size_limit
        self._socket: Any = None
        self._duplicate: socket.socket | None = None
        self._deadline = math.inf

    def __enter__(self) -> None:
        self._token = current_call.set(self)

    def __exit__(self, *_: object) -> None:
        current_call.reset(self._token)
        self._close_duplicate()

    def connects(self, new: socket.socket) -> None:
        """TLS will take over the socket's descriptor, and a duplicate stays in reach during the handshake."""
        self._close_duplicate()
        self.has_connected, self._duplicate = True, new.dup()
        self.uses(self._duplicate)

    def uses(self, sock: Any) -> None:
        """Starts the clock."""
        self._socket = getattr(sock, "socket", sock)  # TLS inside a proxy's TLS is no socket itself.
        self._deadline = time.monotonic() + (self.timeout or math.inf)
        self.cancel.check()

    def release(self) -> None:
        """Before the socket goes back to its pool, where it may serve another statement at once."""
        self._socket = None

    def abort(self) -> None:
        if (sock := self._socket) is not None:
            with contextlib.suppress(OSError):
                # SSLSocket's own shutdown would drop the TLS state under the thread that is using it.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def before_read(self, sock: Any) -> None:
        if self.timeout:
            left = self._deadline + self.received / _BYTES_PER_EXTRA_SECOND - time.monotonic()
            if left <= 0:
                raise TimeoutError
            # Setting it is a system call, which a quick reply can do without.
            if abs(sock.gettimeout() - min(left, self.timeout)) > self.timeout / 10:
                sock.settimeout(min(left, self.timeout))

    def count(self, size: int) -> None:
        self.received += size
        if self.received > self._size_limit * 1.25 + _FRAMING_ALLOWANCE:
            # Endless trailers or interim replies are no part of the body, and would escape its limit.
            raise too_large(self._size_limit)

    def _close_duplicate(self) -> None:
        if self._duplicate:
            self._duplicate.close()

"""One socket: opening it, and reading replies from it against the clock."""

import contextlib
import io
import math
import socket
import ssl
import time
from email.errors import MissingHeaderBodySeparatorDefect
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import TYPE_CHECKING, Any, cast

from apivtab.http.address import Address
from apivtab.http.body import too_large
from apivtab.http.cancel import Cancel
from apivtab.http.errand import Errand

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A reply earns a second for each of these that arrives, so a large one can finish and a trickle cannot.
_BYTES_PER_EXTRA_SECOND = 1 << 20
_BUFFER_SIZE = 1 << 16
_FRAMING_ALLOWANCE = 4 << 20


class Connection:
    def __init__(self, timeout: float, size_limit: int) -> None:
        self._size_limit = size_limit
        self._timeout = min(timeout, 1e8) or None
        self._socket: socket.socket | None = None
        # What bytes are written to: the socket, or TLS inside a proxy's TLS.
        self._stream: Any = None
        self._deadline = math.inf
        self._ended = False
        self.received = 0
        self.idle_since = 0.0

    def open(self, address: Address, cancel: Cancel) -> None:
        """Like socket.create_connection, which would keep the socket out of reach of `abort` until it is connected."""
        candidates = _resolve(address, cancel)
        for number, (family, kind, protocol, _, place) in enumerate(candidates, 1):
            try:
                self._socket = self._stream = socket.socket(family, kind, protocol)
                cancel.check()
                self._socket.settimeout(self._timeout)
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._socket.connect(place)
                cancel.check()
                return
            except OSError:
                self.close()
                if number == len(candidates):
                    raise

    def start_tls(self, context: ssl.SSLContext, host: str, cancel: Cancel) -> None:
        host = host.rstrip(".")
        if isinstance(self._socket, ssl.SSLSocket):
            from urllib3.util.ssltransport import SSLTransport

            self._stream = SSLTransport(self._socket, context, host)
            return
        self._socket = self._stream = context.wrap_socket(
            self._stream, server_hostname=host, do_handshake_on_connect=False
        )
        cancel.check()
        self._stream.do_handshake()

    def ask(self, method: str, message: bytes) -> HTTPResponse:
        """Sends a request and reads the head of its reply."""
        self.received = 0
        self._deadline = time.monotonic() + (self._timeout or math.inf)
        if self._stream.gettimeout() != self._timeout:
            self._stream.settimeout(self._timeout)
        self._stream.sendall(message)
        response = HTTPResponse(cast(socket.socket, _Reader(self)), method=method)
        response.begin()
        while response.status < 200:
            # http.client skips 100 Continue but takes 103 Early Hints for the reply.
            response.headers = None  # type: ignore[assignment]
            response.begin()
        if self._ended:
            # It also takes a hang-up for the end of the headers.
            raise IncompleteRead(b"")
        if any(isinstance(defect, MissingHeaderBodySeparatorDefect) for defect in response.headers.defects):
            # And it drops the headers after a malformed one, among which may be the link to the next page.
            raise HTTPException
        return response

    def receive(self, buffer: "WriteableBuffer") -> int:
        if self._timeout:
            left = self._deadline + self.received / _BYTES_PER_EXTRA_SECOND - time.monotonic()
            if left <= 0:
                raise TimeoutError
            # Setting it is a system call, which a quick reply can do without.
            if abs(self._stream.gettimeout() - min(left, self._timeout)) > self._timeout / 10:
                self._stream.settimeout(min(left, self._timeout))
        count: int = self._stream.recv_into(buffer)
        self.received += count
        self._ended = count == 0
        if self.received > self._size_limit * 1.25 + _FRAMING_ALLOWANCE:
            # Endless trailers or interim replies are no part of the body, and would escape its limit.
            raise too_large(self._size_limit)
        return count

    def abort(self) -> None:
        """Ends another thread's wait on this socket."""
        if self._socket is not None:
            with contextlib.suppress(OSError):
                # SSLSocket's own shutdown would drop the TLS state under the thread that is using it.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()

    __del__ = close


def _resolve(address: Address, cancel: Cancel) -> list[Any]:
    if address.host.replace(".", "").isdigit():
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address.host, address.port))]
    return Errand(lambda _: socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)).result(cancel)


class _Reader(io.RawIOBase):
    """Stands in for the socket in http.client, so that each read sees the deadline."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self, _BUFFER_SIZE)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        return self._connection.receive(buffer)

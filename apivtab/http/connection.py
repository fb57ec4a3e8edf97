"""urllib3's pools and connections, made to serve the current Call."""

import http.client
import io
import socket
import time
from email.errors import MissingHeaderBodySeparatorDefect
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from apivtab.http.call import current_call
from apivtab.http.cancel import Cancel
from apivtab.http.errand import Errand

_BUFFER_SIZE = 1 << 16
# Middleboxes drop idle connections without a word, and a request on one would wait for the whole Timeout.
_LONGEST_IDLE = 30


class _Watched(io.RawIOBase):
    """A socket's file, each read of which is held to the call's limits."""

    def __init__(self, file: Any, sock: Any) -> None:
        self._file, self._socket, self._call = file, sock, current_call.get()
        self.has_ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._call.before_read(self._socket)
        size: int = self._file.readinto(buffer)
        self._call.count(size)
        self.has_ended = size == 0
        return size

    def close(self) -> None:
        self._file.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: Any, *arguments: Any, **named: Any) -> None:
        super().__init__(sock, *arguments, **named)
        self._watched = _Watched(self.fp.detach(), sock)
        self.fp = io.BufferedReader(self._watched, _BUFFER_SIZE)

    def begin(self) -> None:
        super().begin()
        while self.status < 200:
            # http.client skips 100 Continue but takes 103 Early Hints for the reply.
            self.headers = None  # type: ignore[assignment]
            super().begin()
        if self._watched.has_ended:
            # It also takes a hang-up for the end of the headers.
            raise http.client.IncompleteRead(b"")
        if any(isinstance(defect, MissingHeaderBodySeparatorDefect) for defect in self.headers.defects):
            # And it drops the headers after a malformed one, among which may be the link to the next page.
            raise http.client.HTTPException
        # urllib3 would log any other stray line as it is.
        self.headers.defects.clear()
        self.headers.set_payload("")


class _Connection(HTTPConnection):
    response_class = _Response
    _last_used = 0.0

    @property
    def is_connected(self) -> bool:
        return time.monotonic() < self._last_used + _LONGEST_IDLE and super().is_connected

    def putrequest(self, method: str, url: str, skip_host: bool = False, skip_accept_encoding: bool = False) -> None:
        """Only here does urllib3 get the real target. Any earlier, it would respell it, and log it with its secrets."""
        call = current_call.get()
        if self.sock is None:
            self.connect()
        call.uses(self.sock)
        self._last_used = time.monotonic()
        super().putrequest(method, call.target, skip_host, skip_accept_encoding)

    def _new_conn(self) -> socket.socket:
        """urllib3's own would keep the look-up and the socket out of the call's reach until it is connected."""
        call = current_call.get()
        *others, last = _resolve(self._dns_host, self.port, call.cancel)
        for candidate in others:
            try:
                return _connected(*candidate)
            except OSError:
                continue
        return _connected(*last)


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls: Any = _Connection

    def _put_conn(self, conn: Any) -> None:
        if call := current_call.get(None):
            call.release()
        super()._put_conn(conn)


class _TlsPool(_Pool, urllib3.HTTPSConnectionPool):
    ConnectionCls: Any = _TlsConnection


POOL_CLASSES = {"http": _Pool, "https": _TlsPool}


def _resolve(host: str, port: int, cancel: Cancel) -> list[Any]:
    if host.replace(".", "").isdigit():
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (host, port))]
    return Errand(lambda _: socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)).result(cancel)


def _connected(family: int, kind: int, protocol: int, _name: str, place: Any) -> socket.socket:
    call, sock = current_call.get(), socket.socket(family, kind, protocol)
    try:
        call.connects(sock)
        sock.settimeout(call.timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.connect(place)
        call.cancel.check()
    except BaseException:
        sock.close()
        raise
    return sock

"""Replies kept for CacheTTL seconds. Each client has its own, so no entry is ever read under other credentials."""

import threading
import time
from collections import OrderedDict

import msgspec

from apivtab.http.messages import Reply, Request

_CAPACITY = 64 << 20
_ENTRY_OVERHEAD = 2048


class Cache:
    def __init__(self, ttl: float) -> None:
        self._ttl = ttl
        # In order of age, which is also the order of expiry.
        self._entries: OrderedDict[bytes, tuple[float, Reply]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    @staticmethod
    def key(request: Request, cookie: str | None) -> bytes:
        import hashlib

        return hashlib.sha256(msgspec.msgpack.encode((request, cookie), order="deterministic")).digest()

    def get(self, key: bytes) -> Reply | None:
        with self._lock:
            self._trim()
            return self._entries[key][1] if key in self._entries else None

    def put(self, key: bytes, reply: Reply) -> None:
        if _size(reply) > _CAPACITY:
            return
        with self._lock:
            self._drop(key)
            self._entries[key] = (time.monotonic() + self._ttl, reply)
            self._size += _size(reply)
            self._trim()

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._size = 0

    def _trim(self) -> None:
        while self._entries:
            key, (expires, _) = next(iter(self._entries.items()))
            if self._size <= _CAPACITY and time.monotonic() < expires:
                return
            self._drop(key)

    def _drop(self, key: bytes) -> None:
        if key in self._entries:
            self._size -= _size(self._entries.pop(key)[1])


def _size(reply: Reply) -> int:
    return len(reply.body) + _ENTRY_OVERHEAD

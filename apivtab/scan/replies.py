"""A statement's replies. Each request is sent once, by whoever wants it first: the reader or read-ahead."""

import contextlib
import hashlib
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from apivtab.documents import Page, Reader
from apivtab.errors import Error, Interrupted
from apivtab.http import Cancel, Client, Reply, Request
from apivtab.scan.spill import Spill, Spot
from apivtab.scan.workers import Latch, Workers
from apivtab.values.urls import origin_of

_POLL_SECONDS = 0.05
_OVERHEAD_BYTES = 2000
_KEPT_UNASKED_BYTES = 1 << 20
_Result = TypeVar("_Result")


class Order(msgspec.Struct, frozen=True):
    client: Client
    request: Request
    retry_when: Callable[[Reply], bool] | None
    reader: Reader
    reusable: bool  # It is no page of the table, so even a single pass may ask again, as each page does for a login.
    unread: Callable[[Request, Reply], None]  # Told of a reply that read-ahead fetched in vain.

    @property
    def key(self) -> bytes:
        request = self.request
        parts = (
            id(self.client),
            request.method,
            request.url,
            request.headers,
            request.body,
            origin_of(request.url) in request.origins,
        )
        return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


class Delivery(msgspec.Struct, frozen=True):
    reply: Reply
    page: Page | None = None  # Already read, by the order's reader.
    is_fresh: bool = False


class _Flight:
    """A request that the reader has not yet been given the reply to."""

    __slots__ = ("claim", "done", "error", "order", "page", "reply")

    def __init__(self, order: Order) -> None:
        self.order = order
        self.claim = threading.Lock()
        self.done = Latch()
        self.reply: Reply | None = None
        self.page: Page | None = None
        self.error: BaseException | None = None


class Replies:
    """`single_pass` says that the statement reads each page only once; it is asked once there is much to keep."""

    def __init__(self, interrupted: Callable[[], bool], single_pass: Callable[[], bool]) -> None:
        self.cancel = Cancel()
        self.spill = Spill()
        self.workers = Workers()
        self._interrupted = interrupted
        self._single_pass = single_pass
        self._delivered = 0
        self._known: dict[bytes, _Flight | Reply | Spot | None] = {}  # None: read, and not kept.

    def start(self, order: Order) -> None:
        """Fetches in the background. A failure stays unseen unless the reader asks for this very request."""
        flight = _Flight(order)
        if self._known.setdefault(order.key, flight) is flight:
            self.workers.submit(lambda: self._send(flight, parse=order.reader.parallel), order.client.max_concurrency)

    def get(self, order: Order) -> Delivery:
        """For the reader, whose thread only ever waits in a way that an interrupt can end."""
        self.check()
        key = order.key
        flight = self._known.setdefault(key, _Flight(order))
        if flight is None:
            flight = self._known[key] = _Flight(order)
        if not isinstance(flight, _Flight):
            return Delivery(self._restored(flight))
        if not flight.claim.locked():
            self.workers.submit(lambda: self._send(flight), order.client.max_concurrency, urgent=True)
        self._wait(flight.done)
        if flight.reply is None:
            self._known.pop(key)
            raise flight.error or Interrupted("the statement was interrupted.")
        self._keep(key, flight.reply, order.reusable)
        return Delivery(flight.reply, flight.page if flight.order.reader is order.reader else None, True)

    def get_here(self, order: Order) -> Reply | None:
        """For read-ahead that runs in a worker. None if the request failed, or the reader is past it."""
        flight = self._known.setdefault(order.key, _Flight(order))
        if not isinstance(flight, _Flight):
            return flight and self._restored(flight)
        self._send(flight)
        while not flight.done.wait(_POLL_SECONDS):
            self.cancel.check()
        return flight.reply

    def peek(self, order: Order) -> Reply | None:
        """The reply if it is already in."""
        known = self._known.get(order.key)
        return known.reply if isinstance(known, _Flight) else None if known is None else self._restored(known)

    def run(self, work: Callable[[], _Result]) -> _Result:
        """Does other blocking work for the reader, as interruptibly."""
        from concurrent.futures import Future

        future: Future[_Result] = Future()
        done = Latch()

        def job() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            done.open()

        self.workers.submit(job, 1, urgent=True)
        self._wait(done)
        return future.result()

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.check()
            self.cancel.sleep(min(left, _POLL_SECONDS))

    def check(self) -> None:
        if self._interrupted():
            self.cancel.set()
        self.cancel.check()

    def close(self) -> None:
        self.cancel.set()
        self.workers.close()
        self.spill.close()
        known, self._known = self._known, {}
        for flight in list(known.values()):
            if isinstance(flight, _Flight) and flight.reply:
                flight.order.unread(flight.order.request, flight.reply)

    def _wait(self, done: Latch) -> None:
        while not done.wait(_POLL_SECONDS):
            self.check()

    def _send(self, flight: _Flight, parse: bool = False) -> None:
        if not flight.claim.acquire(blocking=False):
            return
        order = flight.order
        try:
            flight.reply = reply = order.client.send(order.request, self.cancel, order.retry_when)
            if parse and reply.status == 200:
                with contextlib.suppress(Error):
                    flight.page = order.reader.read(reply.body, reply.charset)
        except BaseException as error:
            flight.error = error
        finally:
            flight.done.open()

    def _keep(self, key: bytes, reply: Reply, reusable: bool) -> None:
        size = len(reply.body) + _OVERHEAD_BYTES
        self._delivered += size
        if not reusable and self._delivered > _KEPT_UNASKED_BYTES and self._single_pass():
            self._known[key] = None
        elif self.spill.has_room(size):
            self._known[key] = reply
        else:
            parts = (reply.status, reply.url, dict(reply.headers), reply.body, reply.seconds)
            (self._known[key],) = self.spill.write_all([msgspec.msgpack.encode(parts)])

    def _restored(self, kept: Reply | Spot) -> Reply:
        return kept if isinstance(kept, Reply) else Reply(*msgspec.msgpack.decode(self.spill.read(kept)))

"""The ways in which a scan can come by its replies. Only the reader's own scan waits for the network."""

from collections.abc import Callable
from typing import TypeVar

from apivtab.scan.pace import Pace
from apivtab.scan.replies import Delivery, Order, Replies

_Result = TypeVar("_Result")


class Unavailable(Exception):
    """This scan goes no further: it would need something that it may not fetch or wait for."""


class Supply:
    """Gives only the replies that are already in."""

    sends_nothing = False

    def __init__(self, replies: Replies) -> None:
        self.replies = replies

    def get(self, order: Order) -> Delivery:
        if (reply := self.replies.peek(order)) is None:
            raise Unavailable
        return Delivery(reply)

    def ahead(self, read: int) -> int:
        """How many pages may be started beyond the one asked for, when `read` came before it."""
        return 0

    def count(self, rows: int) -> None:
        """Notes rows that go to the reader."""

    def run(self, work: Callable[[], _Result]) -> _Result:
        return work()

    def sleep(self, seconds: float) -> None:
        # A script that paces itself must not be overtaken.
        raise Unavailable


class Live(Supply):
    def __init__(self, replies: Replies, pace: Pace, of_keys: Pace) -> None:
        super().__init__(replies)
        self._pace = pace
        self._paces = (pace, of_keys)

    def get(self, order: Order) -> Delivery:
        delivery = self.replies.get(order)
        for pace in self._paces if delivery.is_fresh else ():
            pace.note(delivery.reply.seconds, len(delivery.reply.body))
        return delivery

    def ahead(self, read: int) -> int:
        return self._pace.ahead(read)

    def count(self, rows: int) -> None:
        self._pace.rows += rows

    def run(self, work: Callable[[], _Result]) -> _Result:
        return self.replies.run(work)

    def sleep(self, seconds: float) -> None:
        self.replies.sleep(seconds)


class Ahead(Supply):
    """In a worker, fetches the first few replies of a scan that the reader will soon ask for."""

    def __init__(self, replies: Replies, requests: int) -> None:
        super().__init__(replies)
        self._left = requests

    def get(self, order: Order) -> Delivery:
        reply = self.replies.get_here(order)
        self._left -= not order.reusable
        if reply is None or self._left <= 0:
            raise Unavailable
        return Delivery(reply)


class Preview(Supply):
    """Stops at the first request."""

    sends_nothing = True
    order: Order | None = None

    def get(self, order: Order) -> Delivery:
        self.order = order
        raise Unavailable

    def sleep(self, seconds: float) -> None:
        pass

"""One pass over a table under one binding. The script runs here, and this is the loop that fetches its pages."""

import contextlib
from collections.abc import Iterator, Sequence

from apivtab.errors import Error, ProfileError
from apivtab.paging import Facts, Pager, Position, Repeats, read_rules
from apivtab.paging.settings import paging_is_on
from apivtab.profile import Column
from apivtab.scan.binding import Binding
from apivtab.scan.exchange import Context, Exchange
from apivtab.scan.local_files import read_local
from apivtab.scan.pages import Read, sketch
from apivtab.scan.requests import Requests, Trail
from apivtab.scan.supply import Supply, Unavailable
from apivtab.script.host import Call
from apivtab.script.interpreter import Run
from apivtab.script.items import Row
from apivtab.script.limits import MAX_PAGES_WITHOUT_REQUEST
from apivtab.script.names import AUTH, CONNECTION, NEXT, Name
from apivtab.values.secrets import MASK
from apivtab.values.text import Origin, Piece, Text, literal, plain
from apivtab.values.types import converter
from apivtab.values.urls import origin_of

# Shown in a plan in place of an address that only logging in would tell.
UNKNOWN_ADDRESS = "https://after-login.invalid"


class Scan:
    """Gives the `wanted` columns of each row. It is the host of its script."""

    def __init__(self, context: Context, binding: Binding, wanted: Sequence[Column], supply: Supply) -> None:
        self._context = context
        self._binding = binding
        self._wanted = wanted
        self._supply = supply
        self.columns = {column.name.lower(): converter(column.kind) for column in wanted}
        self.paths = context.endpoint.paths
        own = (
            origin_of(context.profile.options.get("uri") or "")
            if "uri" not in context.endpoint.usage.assigned
            else None
        )
        self._trail = Trail(frozenset([own] if own else []))
        # Of the script's current run: its main call, that call's last page, and how many records it had.
        self.exchange: Exchange | None = None
        self._last_facts: Facts | None = None
        self._records = 0
        self._calls = 0
        self._repeats: dict[int, Repeats] = {}
        self._position = Position()
        self._guessed: dict[str, Text | None] = {}

    def batches(self) -> Iterator[list[Row]]:
        """Runs the script once for each value that it gives to `rows@next`."""
        endpoint = self._context.endpoint
        state = literal(endpoint.first_next) if endpoint.first_next else None
        idle_runs = 0
        while True:
            self._last_facts, self._records, self._calls, pushed = None, 0, 0, 0
            if state and self._position.pages:
                self._guess_pages(state, including=True)
            run = self._run(state, self)
            for rows in run.batches():
                if self._position.pages and not pushed and run.next:
                    self._guess_pages(run.next, including=False)
                pushed += len(rows)
                yield rows
            self._guessed.pop(plain(state or ()), None)
            state = run.next
            if not endpoint.usage.pages_itself or not self._goes_on(state, pushed):
                return
            idle_runs = 0 if self._last_facts else idle_runs + 1
            if idle_runs > MAX_PAGES_WITHOUT_REQUEST:
                raise ProfileError(
                    f"rows@next went on {MAX_PAGES_WITHOUT_REQUEST:,} times, the limit, without a request.",
                    endpoint.file,
                )
            self._supply.replies.check()

    def fetch(self, call: Call) -> Iterator[list[Row]]:
        try:
            exchange = self._exchange(call)
            if call.primary:
                self.exchange = exchange
                self._calls += 1
            for read in self._pages(call, exchange):
                if call.primary:
                    self._last_facts = read.facts
                    self._records += read.facts.records
                    if self._supply.pace:
                        self._supply.pace.rows += len(read.rows)
                yield read.rows
        except ProfileError as error:
            raise error if error.file else call.place.fault(str(error)) from None

    def outside(self, name: Name) -> Text | None:
        if name.item == CONNECTION:
            return self.option(name.attr)
        if name.item == AUTH:
            return self._auth_field(name.attr)
        selected = ", ".join(f"[{column.name}]" for column in self._wanted or self._context.endpoint.columns[:1])
        return literal(selected) if name.attr == "selectcolumns" else None

    def sleep(self, seconds: float) -> None:
        self._supply.sleep(seconds)

    def option(self, name: str) -> Text | None:
        value = self._binding.options.get(name) or self._context.variables.given(name)
        if value is None and name in self._context.profile.secret_options:
            stored = MASK if self._supply.sends_nothing else self._context.stored_secret(name)
            return (Piece(stored, Origin.OPTION, name, secret=True),) if stored else None
        return value

    def _auth_field(self, name: str) -> Text | None:
        if self._supply.sends_nothing:
            return (Piece(UNKNOWN_ADDRESS if "url" in name or "uri" in name else name, Origin.DATA, name),)
        origin = min(self._trail.origins, default=None)
        value = self._supply.run(
            lambda: self._context.client.auth_fields(origin, self._supply.replies.cancel).get(name)
        )
        return (Piece(value, Origin.DATA, f"{AUTH}.{name}"),) if value else None

    def _run(self, state: Text | None, host: "Scan") -> Run:
        return Run(self._context.endpoint.usage, self._binding.inputs | ({NEXT: state} if state else {}), host)

    def _exchange(self, call: Call) -> Exchange:
        context = self._context
        requests = Requests(call, context.endpoint, self._binding, self.option, context.variables.secrets, self._trail)
        return Exchange(context, call, requests, self._wanted)

    def _pages(self, call: Call, exchange: Exchange) -> Iterator[Read]:
        context, pager = self._context, exchange.pager
        if exchange.local_file:
            if self._supply.sends_nothing:
                raise Unavailable
            yield exchange.pages.read(
                read_local(*exchange.local_file, context.profile.files, context.client.max_response_size), None
            )
            return
        repeats = Repeats(pager.rules.onrepeat)
        is_scripted = call.primary and pager.strategy is None and context.endpoint.usage.pages_itself
        if is_scripted:
            repeats = self._repeats.setdefault(self._calls, repeats)
        # A 404 where the server itself led us is a lost page, never an absent record.
        led_here = is_scripted and self._position.pages > 0 and not call.blind
        started: set[object] = set()
        position: Position | None = pager.start
        while position is not None:
            order = exchange.order(position)
            started.discard(position.marker)
            if position.pages and pager.counts and self._supply.pace:
                self._supply.replies.start(order)
                self._start_guesses(exchange, position, started)
            delivery = self._supply.get(order)
            if call.primary:
                self._trail.last_url = delivery.reply.url
            read = exchange.read(order.request, delivery, not led_here and (pager.counts or not position.pages))
            if read.facts.records and not repeats.is_new_page(sketch(read), read.digest, len(delivery.reply.body)):
                pager.settle(position, read.facts._replace(records=0), None)
                return
            if position.pages and not pager.counts and self._ahead(position.pages):
                with contextlib.suppress(Error):
                    if following := pager.advance(position, read.facts):
                        self._supply.replies.start(exchange.order(following))
            facts = read.facts
            del delivery
            yield read
            position = pager.advance(position, facts)
            if position and not pager.counts and not repeats.is_new_marker(position.marker):
                return

    def _ahead(self, read: int) -> int:
        pace = self._supply.pace
        return pace.ahead(read) if pace and self._context.endpoint.usage.repeatable else 0

    def _start_guesses(self, exchange: Exchange, position: Position, started: set[object]) -> None:
        guess: Position | None = position
        for _ in range(self._ahead(position.pages)):
            if guess and (guess := exchange.pager.guess(guess)) and guess.marker not in started:
                started.add(guess.marker)
                self._supply.replies.start(exchange.order(guess))

    def _goes_on(self, state: Text | None, pushed: int) -> bool:
        """Scripted paging ends on an empty page, or on a `rows@next` that is unset or unchanged."""
        pager = self.exchange.pager if self.exchange else Pager(read_rules({}))
        if self.exchange and (self.exchange.local_file or not paging_is_on(self.exchange.settings)):
            return False
        facts = (self._last_facts or Facts("", {}, 0, {}))._replace(
            records=self._records if self._last_facts else pushed
        )
        marker = plain(state) if state and facts.records else None
        position = (Pager(pager.rules) if pager.strategy else pager).settle(self._position, facts, marker)
        if position is None:
            return False
        self._position = position
        return self._repeats.setdefault(0, Repeats(pager.rules.onrepeat)).is_new_marker(marker)

    def _guess_pages(self, state: Text | None, *, including: bool) -> None:
        """Starts the requests of later pages, for as long as the script can name them without their replies."""
        position = self._position
        ahead = self._ahead(position.pages)
        if position.total is not None and position.stride:
            ahead = min(ahead, (position.total - position.records - 1) // position.stride)
        if ahead <= 0 or (including and position.stride < position.largest):
            return
        for _ in range(ahead + 1 if including else 1):
            if state is None:
                return
            if (key := plain(state)) not in self._guessed:
                self._guessed[key] = self._guess(state)
            state = self._guessed[key]

    def _guess(self, state: Text) -> Text | None:
        guesser = _Guesser(self._context, self._binding, self._wanted, Supply(self._supply.replies))
        guesser._trail = self._trail.copy()
        run = self._run(state, guesser)
        try:
            for _ in run.batches():
                pass
        except (Unavailable, Error):
            return None
        return run.next


class _Guesser(Scan):
    """Runs a script for a page that nobody has asked for yet, without waiting for its reply."""

    def _pages(self, call: Call, exchange: Exchange) -> Iterator[Read]:
        if not call.primary:
            yield from super()._pages(call, exchange)
            return
        self._supply.replies.start(exchange.order(exchange.pager.start))
        if not call.blind or exchange.pager.strategy:
            raise Unavailable
        yield Read([(None,) * len(self.columns)], Facts("", {}, 1, {}), bytes)

"""Runs a script once, for one value of `rows@next`, and gives its rows in batches."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import TypeVar
from urllib.parse import parse_qsl

from apivtab.errors import ApiError, DataError, MissingInput, OperationalError, ProfileError
from apivtab.script import assignments
from apivtab.script.comparing import as_number
from apivtab.script.evaluator import Evaluator
from apivtab.script.host import Call, Host
from apivtab.script.items import Item, Layout, Row, Scope, slots
from apivtab.script.limits import MAX_SLEEP_SECONDS, MAX_STEPS
from apivtab.script.names import ANY, CONNECTION, INPUT, NEXT, Name
from apivtab.script.syntax import CONDITIONALS, FETCHING_OPS, SLEEP_OP, Statement
from apivtab.script.usage import CallUsage, Usage
from apivtab.values.secrets import MASK, sounds_secret
from apivtab.values.text import Form, Origin, Piece, Text, first_unset, is_unset, literal, plain, sliced

_BATCH_ROWS = 1000
_HANDLERS = ("catch", "finally")

# What running a statement gives: a pushed item, a page of finished rows, text for the `set` around it,
# or None just before a request, so that the rows so far reach the reader first.
_Output = Item | list[Row] | Piece | None
_Turn = TypeVar("_Turn")


class Thrown(OperationalError):
    """The script's own `throw`."""

    code = description = details = ""


class _Break(Exception):
    pass


class _Continue(Exception):
    pass


class Run:
    def __init__(self, usage: Usage, inputs: Mapping[str, Text], host: Host) -> None:
        self._usage = usage
        self._host = host
        self._evaluator = Evaluator(usage, Scope(inputs), host.outside)
        self._current = plain(inputs[NEXT]) if NEXT in inputs else None
        self._next: Text | None = None
        self._called = False
        self._steps = 0

    @property
    def next(self) -> Text | None:
        """The `rows@next` that asks for another page, if the run so far has set one."""
        current = self._evaluator.first_page_default if self._current is None else self._current
        if self._next is None or first_unset(self._next) or plain(self._next) in ("", current):
            return None
        return tuple(
            p._replace(form=Form.LINK) if p.origin is Origin.DATA and p.form is Form.PLAIN else p for p in self._next
        )

    def batches(self) -> Iterator[list[Row]]:
        rows: list[Row] = []
        for output in self._script(self._usage.script.body, self._evaluator):
            if isinstance(output, Item):
                rows.append(self._row(output))
            if rows and (len(rows) >= _BATCH_ROWS or not isinstance(output, Item)):
                yield rows
                rows = []
            if isinstance(output, list):
                yield output
        if rows:
            yield rows

    def _row(self, item: Item) -> Row:
        stack = self._evaluator.scope.stack
        values = item.values
        if item is stack[-1] and len(stack) > 2:
            values = {attr: value for outer in stack[1:] for attr, value in outer.values.items()}
        row = list(item.row[: len(self._host.columns)] or [None] * len(self._host.columns))
        for index, (name, convert) in enumerate(self._host.columns.items()):
            if (value := values.get(name)) is not None:
                shown = (MASK if piece.secret and piece.origin < Origin.DATA else piece.text for piece in value)
                row[index] = None if is_unset(value) else convert("".join(shown))
        return tuple(row)

    def _script(self, body: tuple[Statement, ...], evaluator: Evaluator) -> Iterator[_Output]:
        try:
            yield from self._guarded(self._block(body, evaluator), body, evaluator)
        except (_Break, _Continue):
            return

    def _block(self, statements: Iterable[Statement], evaluator: Evaluator) -> Iterator[_Output]:
        for statement in statements:
            self._count_step(statement)
            keyword = statement.keyword
            if keyword == "set":
                yield from self._set(statement, evaluator)
            elif keyword == "push":
                yield evaluator.scope.item(evaluator.text(statement, "item").strip().lower())
            elif keyword in CONDITIONALS:
                yield from self._conditional(statement, evaluator)
            elif keyword == "call":
                yield from self._guarded(self._call(statement, evaluator), statement.body, evaluator)
            elif keyword == "try":
                yield from self._guarded(self._block(statement.body, evaluator), statement.body, evaluator)
            elif keyword == "enum":
                yield from self._enum(statement, evaluator)
            elif keyword == "select":
                yield from self._select(statement, evaluator)
            elif keyword == "text":
                yield from evaluator.value(statement, "value")
            else:
                self._simple(statement, evaluator)

    def _count_step(self, statement: Statement) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise statement.place.fault(f"the script ran {MAX_STEPS:,} steps, the limit, without reading a record.")

    def _simple(self, statement: Statement, evaluator: Evaluator) -> None:
        """Keywords that give no output. `else`, `catch`, `first` and the like are run by their parents."""
        match statement.keyword:
            case "unset":
                name = evaluator.target(statement)
                if name.attr:
                    self._assign(statement, evaluator, name, (Piece("", Origin.UNSET, name.attr),))
                else:
                    evaluator.scope.item(name.item).become((), {})
            case "map":
                for name, value in assignments.mapped(statement, evaluator):
                    self._assign(statement, evaluator, name, value)
            case "validate":
                if evaluator.read(name := evaluator.target(statement)) is None:
                    reason = evaluator.text(statement, "desc") or f"{name} has no value."
                    raise MissingInput(f"{statement.place}: {reason}", str(name))
            case "throw":
                code, description, details = (evaluator.text(statement, part) for part in ("code", "desc", "details"))
                thrown = Thrown(f"{statement.place}: {': '.join(filter(None, (code, description, details)))}")
                thrown.code, thrown.description, thrown.details = code, description, details
                raise thrown
            case "break":
                raise _Break
            case "continue":
                raise _Continue

    def _set(self, statement: Statement, evaluator: Evaluator) -> Iterator[_Output]:
        if "copyfrom" in statement.attributes:
            for name, value in assignments.copied(statement, evaluator):
                self._assign(statement, evaluator, name, value)
        elif "value" in statement.attributes:
            self._assign(statement, evaluator, evaluator.target(statement), evaluator.value(statement, "value"))
        elif "attr" in statement.attributes:
            pieces: list[Piece] = []
            for output in self._block(statement.body, evaluator):
                if isinstance(output, Piece):
                    pieces.append(output)
                else:
                    yield output
            self._assign(statement, evaluator, evaluator.target(statement), _without_margins(pieces))

    def _assign(self, statement: Statement, evaluator: Evaluator, name: Name, value: Text) -> None:
        if name.attr == NEXT:
            absent = first_unset(value)
            if absent and absent.name.startswith((INPUT, CONNECTION)):
                raise MissingInput(f"{statement.place}: {absent.name} has no value.", absent.name)
            if self._called or not self._usage.next_comes_late:
                self._next = value
            elif self._current is None:
                self._current = plain(value)  # The file is giving the first page its value.
        try:
            evaluator.scope.set(name, value)
        except ProfileError as error:
            raise statement.place.fault(str(error)) from None

    def _conditional(self, statement: Statement, evaluator: Evaluator) -> Iterator[_Output]:
        if not evaluator.passes(statement):
            yield from self._block(_bodies(statement.body, "else"), evaluator)
            return
        yield from self._block(statement.body, evaluator)
        if action := statement.fixed("action"):
            raise _Break if action == "break" else _Continue

    def _select(self, statement: Statement, evaluator: Evaluator) -> Iterator[_Output]:
        subject = evaluator.text(statement, "value")
        if "attr" in statement.attributes:
            subject = plain(evaluator.read(evaluator.target(statement)) or ())
        cases = (case for case in statement.body if case.keyword == "case")
        chosen = next((case for case in cases if evaluator.matches(case, subject, "value", "match")), None)
        yield from self._block(chosen.body if chosen else _bodies(statement.body, "default"), evaluator)

    def _guarded(self, work: Iterator[_Output], body: tuple[Statement, ...], evaluator: Evaluator) -> Iterator[_Output]:
        if not any(statement.keyword in _HANDLERS for statement in body):
            yield from work
            return
        try:
            try:
                yield from work
            except (Thrown, ApiError, MissingInput, DataError) as error:
                caught = _describe(error)
                codes = ("", "*", plain(caught["_code"]).lower())
                handler = next((s for s in body if s.keyword == "catch" and s.fixed("code") in codes), None)
                if handler is None:
                    raise
                yield from self._with_values(caught, handler.body, evaluator)
        except Exception:
            yield from self._block(_bodies(body, "finally"), evaluator)
            raise
        yield from self._block(_bodies(body, "finally"), evaluator)

    def _with_values(
        self, values: dict[str, Text], body: Iterable[Statement], evaluator: Evaluator
    ) -> Iterator[_Output]:
        evaluator.scope.loop_values.append(values)
        try:
            yield from self._block(body, evaluator)
        finally:
            evaluator.scope.loop_values.pop()

    def _enum(self, statement: Statement, evaluator: Evaluator) -> Iterator[_Output]:
        try:
            for index, (values, is_last) in enumerate(_marking_last(assignments.enumerated(statement, evaluator)), 1):
                self._count_step(statement)
                yield from self._turn(statement, evaluator, values, index, is_last)
        except _Break:
            return

    def _turn(
        self, loop: Statement, evaluator: Evaluator, values: dict[str, Text], index: int, is_last: bool
    ) -> Iterator[_Output]:
        values["_index"] = (Piece(str(index), bare=True),)
        body = (*_bodies(loop.body, "first"), *loop.body) if index == 1 else loop.body
        with suppress(_Continue):
            yield from self._with_values(values, body, evaluator)
        if is_last:
            yield from self._with_values(values, _bodies(loop.body, "last"), evaluator)

    def _call(self, statement: Statement, evaluator: Evaluator) -> Iterator[_Output]:
        scope = evaluator.scope
        op = evaluator.text(statement, "op").partition("?")[0].strip().lower()
        settings = _call_input(statement, evaluator)
        if op == SLEEP_OP:
            yield None
            self._sleep(statement, plain(settings.get("timeout", ())))
            return
        self._called = True
        usage = self._usage.calls[id(statement)]
        result = Item()
        if out := statement.fixed("out") or statement.fixed("save"):
            scope.named[out] = result
        pages = self._results(statement, op, settings, usage, evaluator)
        waits_for_last = any(inner.keyword == "last" for inner in statement.body)
        scope.stack.append(result)
        try:
            index = 0
            for found, is_last in _marking_last(pages) if waits_for_last else ((found, False) for found in pages):
                if found is None:
                    yield None
                    continue
                rows, layout, values = found
                if usage.bulk and not statement.procedure:
                    yield from self._page_in_bulk(statement, evaluator, rows, layout)
                    continue
                for number, row in enumerate(rows, 1):
                    index += 1
                    self._take(result, row, layout, values)
                    yield from self._turn(statement, evaluator, {}, index, is_last and number == len(rows))
                yield None
        except _Break:
            return
        finally:
            scope.stack.pop()

    def _take(self, result: Item, row: Row, layout: Layout, values: Mapping[str, Text] | None = None) -> None:
        result.become(row, layout, values)
        if values is None:
            self._steps = 0
        if NEXT in layout:
            self._next = result.get(NEXT)

    def _page_in_bulk(
        self, call: Statement, evaluator: Evaluator, rows: list[Row], layout: Layout
    ) -> Iterator[_Output]:
        width = len(self._host.columns)
        rest = [statement for statement in call.body if statement.keyword != "push"]
        differing = rows[-1:]
        if layout and self._usage.calls[id(call)].branches:
            differing = [next(alike) for _, alike in groupby(rows, itemgetter(slice(width, None)))]
        for row in differing:
            self._take(evaluator.scope.stack[-1], row, layout)
            yield from self._block(rest, evaluator)
        yield list(map(itemgetter(slice(width)), rows)) if layout else rows

    def _results(
        self, statement: Statement, op: str, settings: dict[str, Text], usage: CallUsage, evaluator: Evaluator
    ) -> Iterator[tuple[list[Row], Layout, Mapping[str, Text] | None] | None]:
        """Pages that hold rows, with None before each request."""
        yield None
        if statement.procedure:
            inputs = settings if "in" in statement.attributes else evaluator.scope.named[INPUT].values | settings
            defaults = {
                element.attributes["name"].lower(): literal(default)
                for element in statement.procedure.declarations
                if "name" in element.attributes and (default := element.attributes.get("default"))
            }
            inner = Evaluator(self._usage, Scope(defaults | inputs), self._host.outside)
            for output in self._script(statement.procedure.body, inner):
                yield ([output.row], output.layout, output.values) if isinstance(output, Item) else None
            return
        mapped = _element_map(statement, settings)
        paths = self._fields(usage, mapped)
        start = len(self._host.columns) if usage.emits else 0
        layout = {name: (start + n, not usage.emits and sounds_secret(name)) for n, name in enumerate(paths)}
        blind = usage.bulk and not paths
        call = Call(
            FETCHING_OPS[op],
            settings,
            statement.place,
            usage.emits,
            usage.primary,
            mapped,
            tuple(paths.values()),
            blind,
        )
        yield from ((rows, layout, None) for rows in self._host.fetch(call) if rows)

    def _fields(self, call: CallUsage, mapped: Mapping[str, str]) -> dict[str, str]:
        """The path of each name that the script may read from this call's results."""
        known = {**self._host.paths, **mapped}
        usage = self._usage
        own = usage.assigned | usage.declared | usage.mapped | {NEXT}
        names = {name for name in call.reads if name in known or not (name in own or name.startswith(("_", ANY)))}
        names |= known.keys() if ANY in call.reads else known.keys() & {NEXT}
        return {name: known.get(name, name) for name in sorted(names)}

    def _sleep(self, statement: Statement, timeout: str) -> None:
        seconds = as_number(timeout)
        if seconds is None or not 0 <= seconds <= MAX_SLEEP_SECONDS:
            raise statement.place.fault(f"utiladoSleep needs a timeout of 0 to {MAX_SLEEP_SECONDS} seconds.")
        self._host.sleep(float(seconds))


def _bodies(statements: tuple[Statement, ...], keyword: str) -> list[Statement]:
    return [inner for statement in statements if statement.keyword == keyword for inner in statement.body]


def _marking_last(turns: Iterable[_Turn]) -> Iterator[tuple[_Turn, bool]]:
    waiting: list[_Turn] = []
    for turn in turns:
        if turn is not None:
            yield from ((earlier, False) for earlier in waiting)
            waiting = [turn]
    yield from ((last, True) for last in waiting)


def _without_margins(pieces: list[Piece]) -> Text:
    if pieces and pieces[0].origin is Origin.FILE:
        pieces[0] = pieces[0]._replace(text=pieces[0].text.lstrip())
    if pieces and pieces[-1].origin is Origin.FILE:
        pieces[-1] = pieces[-1]._replace(text=pieces[-1].text.rstrip())
    return tuple(piece for piece in pieces if piece != Piece(""))


def _describe(error: Exception) -> dict[str, Text]:
    if isinstance(error, Thrown):
        code, description, details = error.code, error.description, error.details
    else:
        code, description, details = str(getattr(error, "status", None) or "error"), str(error), ""
    texts = {"_code": code, "_desc": description, "_description": description, "_details": details}
    return {name: (Piece(text, Origin.DATA, name),) for name, text in texts.items()}


def _call_input(call: Statement, evaluator: Evaluator) -> dict[str, Text]:
    settings = evaluator.scope.settings()
    if "in" in call.attributes:
        named: dict[str, Text] = {}
        for item in evaluator.text(call, "in").split(","):
            named |= evaluator.everything(item)
        # An item that names no address only adds to what the script has set.
        settings = named if "uri" in named or call.procedure else settings | named
    op = evaluator.value(call, "op")
    start = plain(op).find("?") + 1
    for pair in plain(op)[start:].split("&") if start else ():
        for name, _ in parse_qsl(pair, keep_blank_values=True):
            settings[name.lower()] = sliced(op, start + pair.find("=") + 1, start + len(pair))
        start += len(pair) + 1
    return settings


def _element_map(call: Statement, settings: Mapping[str, Text]) -> dict[str, str]:
    names, paths = slots(settings, "elementmapname"), slots(settings, "elementmappath")
    if names.keys() != paths.keys():
        raise call.place.fault("each ElementMapPath#n needs an ElementMapName#n, and the other way round.")
    return {plain(names[slot]).strip().lower(): plain(paths[slot]).strip() for slot in names}

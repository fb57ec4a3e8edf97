"""What a script does with inputs, options and replies, as far as can be told without running it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from apivtab.errors import ProfileError
from apivtab.script.expressions import Expression, Step, Template, constant, expressions_in
from apivtab.script.formatters import CHANGING
from apivtab.script.markup import Place
from apivtab.script.names import (
    ANY,
    AUTH,
    CONNECTION,
    INPUT,
    NEXT,
    Name,
    is_result_item,
    name_of,
    names_read,
    names_written,
    target_of,
)
from apivtab.script.placeholders import find_placeholders
from apivtab.script.syntax import CONDITIONALS, Script, Statement, walk
from apivtab.values.text import HOLE

_IN_BULK = CONDITIONALS | {"set", "text", "unset", "else", "select", "case", "default", "try", "throw", "validate"}
_BUILT_IN = frozenset({NEXT, "_index", "_value", "_attr", "_code", "_desc", "_description", "_details"})
_PAST_AUTHORITY = re.compile(r"(?<![:/])/(?!/)|\?")
_MOST_ADDRESSES = 64


class CallUsage(NamedTuple):
    emits: bool  # Its results may become rows.
    primary: bool  # It emits, and no other such call holds it: filters and paging are meant for it.
    bulk: bool  # Its body only pushes each result as it is, so a page can go by without the interpreter.
    branches: bool
    reads: frozenset[str]  # Names that may be fields of its results; ANY stands for all columns.


class Usage:
    """`columns` and `inputs` are the declared names, in lower case."""

    def __init__(self, script: Script, columns: frozenset[str], inputs: frozenset[str]) -> None:
        self.script = script
        self.columns = columns
        self.inputs = inputs
        self.declared = columns | inputs
        self.statements = list(_all_statements(script))
        self.assigned = {name.attr.partition("#")[0] for name in self._written(self.statements)}
        self.columns_set = columns & {name.attr for name in self._written(self.statements) if name.item != INPUT}
        self._values: defaultdict[str, list[tuple[Template, Place]]] = defaultdict(list)
        for statement in self.statements:
            if statement.keyword == "set":
                self._values[target_of(statement, self.declared).attr.partition("#")[0]] += _values_of(statement)
        self.mapped = {text.strip().lower() for text, _ in self.constants("elementmapname")}

        self._reads = {name: s.place for s in reversed(self.statements) for name in names_read(s, self.declared)}
        self.options_read = [
            name.attr for name in reversed(self._reads) if name.item == CONNECTION and ANY not in name.attr
        ]
        self.reads_auth = any(name.item == AUTH for name in self._reads)
        self.inputs_read = self._inputs_read()
        self.calls: dict[int, CallUsage] = {}
        self._survey_calls(script.body, in_emitter=False, in_procedure=False)

        self.pages_itself = NEXT in self.assigned | self.mapped | columns or any(
            element.attributes.get("name", "").lower() == NEXT and element.attributes.get("xpath")
            for element in script.declarations
        )
        first_call = next((n for n, s in enumerate(self.statements) if s.keyword == "call"), len(self.statements))
        self.next_comes_late = NEXT in self.mapped or any(
            name.attr == NEXT for name in self._written(self.statements[first_call:])
        )
        self.repeatable = not any(step.formatter in CHANGING for found in self._expressions() for step in found.steps)

    @cached_property
    def unknown(self) -> dict[str, Place]:
        """Names that are read, but that nothing declares or sets: typing errors, or fields of a reply."""
        known = self.declared | self.assigned | self.mapped | _BUILT_IN | {""}
        return {
            str(name): place
            for name, place in self._reads.items()
            if name.item not in (CONNECTION, AUTH, "_query") and ANY not in name.attr
            if name.attr.partition("#")[0] not in known
        }

    def constants(self, setting: str) -> list[tuple[str, Place]]:
        """Each value without expressions that the script gives to a setting."""
        values = ((constant(template), place) for template, place in self._values.get(setting, ()))
        return [(text, place) for text, place in values if text is not None]

    def literal_text(self, setting: str) -> list[str]:
        """The file's own text in whatever may reach a setting."""
        return [
            part for template, _ in self._templates_reaching([setting]) for part in template if isinstance(part, str)
        ]

    def never_read(self) -> set[str]:
        return self.assigned - {name.attr for name in self._reads}

    def placeholders(self, *settings: str, known: frozenset[str] | None = None) -> dict[str, tuple[Step, ...]]:
        """The `{name}`s that may reach these settings, with their formatters."""
        found: dict[str, tuple[Step, ...]] = {}
        for template, place in self._templates_reaching(settings):
            try:
                for text in _outlines(template):
                    found |= {placeholder.name: placeholder.steps for placeholder in find_placeholders(text, known)}
            except ProfileError as error:
                raise place.fault(str(error)) from None
        return found

    def options_reaching(self, *settings: str) -> set[str]:
        expressions = (
            found for template, _ in self._templates_reaching(settings) for found in expressions_in(template)
        )
        names = (name_of(found, self.declared) for found in expressions)
        return {name.attr for name in names if name.item == CONNECTION} | self.placeholders(*settings).keys()

    def authority_options(self) -> set[str]:
        """The options that may be part of an address's scheme, host or port."""
        names: set[str] = set()
        for template, _ in self._values.get("uri", ()):
            for address in self._spelled_out(template, frozenset({"uri"})):
                names.update(authority_names(address))
        return names

    def default_of(self, item: str, attr: str) -> str | None:
        """The constant in `[item.attr | def('x')]`."""
        for found in self._expressions():
            name = name_of(found, self.declared)
            if name.attr == attr and (name.item or INPUT) == item and (default := default_in(found.steps)):
                return default
        return None

    def _expressions(self) -> Iterator[Expression]:
        for statement in self.statements:
            for template in statement.attributes.values():
                yield from expressions_in(template)

    def _written(self, statements: Iterable[Statement]) -> list[Name]:
        return [name for statement in statements for name in names_written(statement, self.declared)]

    def _inputs_read(self) -> set[str]:
        read = {name.attr for name in self._reads if name.item == INPUT or (not name.item and name.attr in self.inputs)}
        outside_calls = (name for s in _outside_calls(self.script.body) for name in names_read(s, self.declared))
        read |= {name.attr for name in outside_calls if not name.item and name.attr in self.columns - self.assigned}
        handed_over = any(s.procedure or INPUT in s.fixed("in") for s in self.statements if s.keyword == "call")
        return read | self.inputs if handed_over or any(ANY in attr for attr in read) else read

    def _templates_reaching(self, settings: Iterable[str]) -> Iterator[tuple[Template, Place]]:
        waiting = list(settings)
        seen = set(waiting)
        while waiting:
            for template, place in self._values.get(waiting.pop(0), ()):
                yield template, place
                names = (name_of(found, self.declared) for found in expressions_in(template))
                variables = {name.attr.partition("#")[0] for name in names if name.item != CONNECTION} - seen
                seen |= variables
                waiting += sorted(variables)

    def _spelled_out(self, template: Template, open_variables: frozenset[str]) -> list[str]:
        """Each way the text may read once its variables are replaced, with options written as `{name}`."""
        texts = [""]
        for part in template:
            choices = [part] if isinstance(part, str) else self._choices(part, open_variables)
            texts = [text + choice for text in texts for choice in choices][:_MOST_ADDRESSES]
            if all(_PAST_AUTHORITY.search(text) for text in texts):
                break
        return texts

    def _choices(self, expression: Expression, open_variables: frozenset[str]) -> list[str]:
        name = name_of(expression, self.declared)
        if name.item == CONNECTION:
            return [f"{{{name.attr}}}"]
        templates = [argument for step in expression.steps for argument in step.arguments]
        if name.attr not in open_variables and len(open_variables) < 6:
            templates += [template for template, _ in self._values.get(name.attr, ())[:6]]
        return [
            "x",
            *(text for template in templates for text in self._spelled_out(template, open_variables | {name.attr})),
        ]

    def _survey_calls(self, statements: tuple[Statement, ...], in_emitter: bool, in_procedure: bool) -> None:
        for statement in statements:
            emits = False
            if statement.keyword == "call":
                inside = list(walk(statement.body))
                out = statement.fixed("out") or statement.fixed("save")
                of_out = {name.attr for name in self._reads if out and name.item == out}
                emits = any(s.keyword == "push" for s in inside) or "" in of_out or ANY in of_out
                in_body = (name for s in inside for name in names_read(s, self.declared))
                reads = of_out | {name.attr for name in in_body if is_result_item(name.item)}
                if in_procedure:
                    reads |= {ANY, *(name.attr for name in self._reads if name.item not in (INPUT, CONNECTION))}
                self.calls[id(statement)] = CallUsage(
                    emits=emits,
                    primary=emits and not in_emitter,
                    bulk=not in_procedure and self._is_bulk(statement, out),
                    branches=any(s.keyword in CONDITIONALS or s.keyword in ("select", "validate") for s in inside),
                    reads=frozenset(ANY if ANY in attr else attr for attr in reads if attr),
                )
                if statement.procedure:
                    self._survey_calls(statement.procedure.body, in_emitter or not emits, in_procedure=True)
            self._survey_calls(statement.body, in_emitter or emits, in_procedure)

    def _is_bulk(self, call: Statement, out: str) -> bool:
        """Whether running the body once for a run of like results does all that running it for each would."""
        pushes = [s for s in call.body if s.keyword == "push"]
        if len(pushes) != 1 or pushes[0].fixed("item") not in ("", "_", "_out", out):
            return False
        read: set[Name] = set()
        for statement in walk(tuple(s for s in call.body if s.keyword not in ("push", "catch", "finally"))):
            if statement.keyword not in _IN_BULK or "action" in statement.attributes:
                return False
            read.update(names_read(statement, self.declared))
            for name in names_written(statement, self.declared):
                on_result = is_result_item(name.item) or name.item == out
                changes_row = on_result and name.attr in self.columns - {NEXT}
                carries_over = not on_result and (name in read or (name.item == INPUT and Name("", name.attr) in read))
                if ANY in name.attr or name.attr.endswith("#") or changes_row or carries_over:
                    return False
        return Name("", "_index") not in read


def default_in(steps: tuple[Step, ...]) -> str | None:
    is_default = steps and steps[0].formatter in ("def", "empty") and len(steps[0].arguments) == 1
    return constant(steps[0].arguments[0]) or None if is_default else None


def authority_names(address: str) -> set[str]:
    end = _PAST_AUTHORITY.search(re.sub(r"\{[^{}]*\}", lambda braces: "x" * len(braces[0]), address))
    return {placeholder.name for placeholder in find_placeholders(address[: end.start() if end else None])}


def _all_statements(script: Script) -> Iterator[Statement]:
    for statement in walk(script.body):
        yield statement
        if statement.procedure:
            yield from _all_statements(statement.procedure)


def _outside_calls(statements: tuple[Statement, ...]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if statement.keyword != "call":
            yield from _outside_calls(statement.body)


def _values_of(assignment: Statement) -> list[tuple[Template, Place]]:
    if "value" in assignment.attributes:
        return [(assignment.attributes["value"], assignment.place)]
    texts = (statement.attributes["value"] for statement in walk(assignment.body) if statement.keyword == "text")
    return [(tuple(part for template in texts for part in template), assignment.place)]


def _outlines(template: Template) -> Iterator[str]:
    """The file's own text, with a hole for each expression; then the same of each formatter's arguments."""
    yield "".join(part if isinstance(part, str) else HOLE for part in template)
    for part in template:
        if isinstance(part, Expression):
            for step in part.steps:
                if step.formatter in ("def", "empty"):
                    yield from (text for argument in step.arguments for text in _outlines(argument))

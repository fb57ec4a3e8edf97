"""Parses text with `[item.attr | formatter(argument)]` expressions in it."""

import re
from collections.abc import Iterator

from msgspec import Struct

from apivtab.errors import ProfileError

MAX_NESTING = 16

_NAME_RUN = re.compile(r"[\w.@:#*-]+")
# After these items nothing else can be meant, so a name may hold spaces and signs, as columns' names do.
_FREE_NAME = re.compile(r"_(?:input|connection)\.[^][|&?/=\"'\n]*[^][|&?/=\"'\s](?=\s*[]|])", re.IGNORECASE)
_ORDINARY = re.compile(r"""[^\\\[\s,)'"]*""")
_FORMATTER = re.compile(r"\s*([A-Za-z_]\w*)\s*")
_ESCAPE = re.compile(r"\\{1,2}([\[\]])")
_SURELY_EXPRESSION = re.compile(r"\[\s*(?:_input\.|_connection\.|[A-Za-z_][\w.@:#-]*\s*\|\s*[A-Za-z])", re.IGNORECASE)
_END = re.compile(r"\Z")
_SPACE = re.compile(r"\s*")
_ARGUMENT_END = re.compile(r"\s*[,)]")


class Step(Struct, frozen=True):
    formatter: str
    arguments: tuple["Template", ...]


class Expression(Struct, frozen=True):
    name: "Template"  # Empty for `[now()]`.
    steps: tuple[Step, ...]


Template = tuple[str | Expression, ...]


def parse_template(source: str) -> Template:
    """Brackets that hold no expression, as in `[1, 2]` or `$.a[*]`, stay text."""
    if "[" not in source and "]" not in source:
        return (source,) if source else ()
    return _Parser(source).template(0, _END, 0)[0]


def parse_steps(source: str) -> tuple[Step, ...] | None:
    """The formatters in `| a | b(1)`, or None if that is not what the text is."""
    parsed = _Parser(source + "]").steps(0, 0)
    return parsed[0] if parsed and parsed[1] == len(source) + 1 else None


def constant(template: Template) -> str | None:
    """The text of a template that holds no expression."""
    texts = [part for part in template if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(template) else None


def expressions_in(template: Template) -> Iterator[Expression]:
    for part in template:
        if isinstance(part, Expression):
            yield part
            yield from expressions_in(part.name)
            for step in part.steps:
                for argument in step.arguments:
                    yield from expressions_in(argument)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        # Text is read again when a bracket turns out to be literal; remembering keeps that linear.
        self.known: dict[int, tuple[Expression, int] | None] = {}

    def template(self, position: int, ending: re.Pattern[str], depth: int, mark: str = "") -> tuple[Template, int]:
        parts: list[str | Expression] = []
        text: list[str] = []
        while position < len(self.source) and not ending.match(self.source, position):
            character = self.source[position]
            if character == "\\" and (escape := _ESCAPE.match(self.source, position)):
                text.append(escape[1])
                position = escape.end()
            elif mark and self.source.startswith("\\" + mark, position) and not ending.match(self.source, position + 1):
                text.append(mark)
                position += 2
            elif character == "[" and (found := self.expression(position, depth + 1)):
                parts += ["".join(text), found[0]]
                text, position = [], found[1]
            else:
                end = _end_of(_SPACE if character.isspace() else _ORDINARY, self.source, position + 1)
                text.append(self.source[position:end])
                position = end
        return tuple(part for part in (*parts, "".join(text)) if part != ""), position

    def expression(self, start: int, depth: int) -> tuple[Expression, int] | None:
        if start not in self.known:
            if depth > MAX_NESTING:
                raise ProfileError(
                    f"brackets are nested more than {MAX_NESTING} deep. Write literal ones as \\[ and \\]."
                )
            self.known[start] = self.read_expression(start, depth)
            if self.known[start] is None and _SURELY_EXPRESSION.match(self.source, start):
                shown = re.match(r"\[\s*[\w.@:#-]*", self.source[start : start + 200])
                raise ProfileError(
                    f"cannot read the expression that starts {shown[0] if shown else '['}. "
                    "It is written [name | formatter('argument')]; is a ], ) or quote missing?"
                )
        return self.known[start]

    def read_expression(self, start: int, depth: int) -> tuple[Expression, int] | None:
        position = self.skip_space(start + 1)
        call = _FORMATTER.match(self.source, position)
        if call and self.source.startswith("(", call.end()):
            steps = self.steps(position, depth, piped=False)
            return (Expression((), steps[0]), steps[1]) if steps else None
        name: list[str | Expression] = []
        while True:
            if run := _FREE_NAME.match(self.source, position) or _NAME_RUN.match(self.source, position):
                name.append(run[0])
                position = run.end()
            elif name and self.source.startswith("[", position) and (inner := self.expression(position, depth + 1)):
                name.append(inner[0])
                position = inner[1]
            else:
                break
        first = name[0] if name else ""
        if not isinstance(first, str) or not re.match(r"[^\W\d]", first):
            return None
        steps = self.steps(position, depth)
        if steps is None or (first in ("true", "false", "null") and not steps[0]):
            return None
        # `[null | date()]` is how the present time is asked for.
        is_now = first.lower() in ("null", "_") and steps[0] and steps[0][0].formatter == "date"
        return Expression(() if is_now else tuple(name), steps[0]), steps[1]

    def steps(self, position: int, depth: int, piped: bool = True) -> tuple[tuple[Step, ...], int] | None:
        steps: list[Step] = []
        while True:
            position = self.skip_space(position)
            if self.source.startswith("]", position):
                return tuple(steps), position + 1
            if piped or steps:
                if not self.source.startswith("|", position):
                    return None
                position += 1
            formatter = _FORMATTER.match(self.source, position)
            if formatter is None:
                return None
            arguments: tuple[Template, ...] = ()
            position = formatter.end()
            if self.source.startswith("(", position):
                read = self.arguments(position + 1, depth)
                if read is None:
                    return None
                arguments, position = read
            steps.append(Step(formatter[1].lower(), arguments))

    def arguments(self, position: int, depth: int) -> tuple[tuple[Template, ...], int] | None:
        arguments: list[Template] = []
        position = self.skip_space(position)
        if self.source.startswith(")", position):
            return (), position + 1
        while True:
            position = self.skip_space(position)
            mark = self.source[position : position + 1]
            if mark in ("'", '"'):
                argument, position = self.template(position + 1, re.compile(mark + r"\s*[,)]"), depth, mark)
                position += 1
            else:
                argument, position = self.template(position, _ARGUMENT_END, depth)
            end = _ARGUMENT_END.match(self.source, position)
            if end is None:
                return None
            arguments.append(argument)
            position = end.end()
            if end[0].endswith(")"):
                return tuple(arguments), position

    def skip_space(self, position: int) -> int:
        return _end_of(_SPACE, self.source, position)


def _end_of(run: re.Pattern[str], text: str, position: int) -> int:
    match = run.match(text, position)
    return match.end() if match else position

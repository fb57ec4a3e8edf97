"""From markup to a checked script: its declarations, and the statements that a SELECT runs."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from apivtab.errors import ProfileError
from apivtab.script.expressions import Template, constant, expressions_in, parse_template
from apivtab.script.formatters import check_formatter
from apivtab.script.limits import MAX_FILES_USED, MAX_INCLUDE_DEPTH
from apivtab.script.markup import Element, Place, parse_markup
from apivtab.script.suggestions import suggestion

# The format that each fetching op reads; None leaves it to `Format`.
FETCHING_OPS: dict[str, str | None] = {
    "jsonproviderget": "json",
    "xmlproviderget": "xml",
    "csvproviderget": "csv",
    "restadoget": None,
    "apisadoexecutejsonget": "json",
    "apisadoexecutexmlget": "xml",
    "apisadoexecutecsvget": "csv",
}
SLEEP_OP = "utiladosleep"
CONDITIONALS = frozenset({"check", "exists", "notnull", "null", "equals", "notequals", "if", "match"})

# Each keyword, and the attributes of which it needs one.
_KEYWORDS: dict[str, tuple[str, ...]] = {
    "set": ("attr", "item"),
    "setc": ("attr",),
    "setm": (),
    "unset": ("attr", "item"),
    "map": ("map",),
    "check": ("attr", "value"),
    "exists": ("attr",),
    "notnull": ("attr",),
    "null": ("attr",),
    "equals": ("attr",),
    "notequals": ("attr",),
    "if": ("exp", "attr"),
    "match": ("pattern",),
    "select": ("value", "attr"),
    "case": ("value",),
    "enum": ("list", "range", "item", "attr", "prefix"),
    "call": ("op",),
    "validate": ("attr",),
    **dict.fromkeys(("else", "default", "first", "last", "break", "continue", "push"), ()),
    **dict.fromkeys(("throw", "try", "catch", "finally"), ()),
}
_PARENTS = {
    "else": CONDITIONALS,
    "case": {"select"},
    "default": {"select"},
    "catch": {"try", "call", "script"},
    "finally": {"try", "call", "script"},
}
_SYNONYMS = {"input": "in", "output": "out", "separator": "sep", "description": "desc"}
_METHODS = ("GET", "POST", "PUT", "PATCH", "MERGE", "DELETE")


class Statement(NamedTuple):
    """The keyword `text` is a run of text in the body of a `set`. A `call` of an .rsb has its `procedure`."""

    keyword: str
    attributes: dict[str, Template]
    body: tuple["Statement", ...]
    place: Place
    procedure: "Script | None" = None

    def fixed(self, attribute: str) -> str:
        """An attribute that holds no expression, in lower case; else empty."""
        return (constant(self.attributes.get(attribute, ())) or "").strip().lower()


class Script(NamedTuple):
    file: str
    info: dict[str, str]
    declarations: tuple[Element, ...]  # attr, input and output
    body: tuple[Statement, ...]


def parse_script(file: str, read: Callable[[str], str | None]) -> Script:
    """`read` gives the text of a file of the profile, or None if there is none of that name."""
    return _Parser(read, (), []).script(file, Place(file, 0))


def walk(statements: tuple[Statement, ...]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        yield from walk(statement.body)


class _Parser:
    def __init__(self, read: Callable[[str], str | None], within: tuple[str, ...], used: list[str]) -> None:
        self.read = read
        self.within = within
        self.used = used
        self.info: dict[str, str] = {}
        self.declarations: list[Element] = []
        self.selects: list[Statement] = []
        self.methods: set[str] = set()

    def script(self, file: str, asked_at: Place) -> Script:
        is_table = not self.within
        body = [*self.file(file, asked_at), *self.selects]
        place = Place(file, 1)
        if is_table and not any(statement.keyword in ("call", "push") for statement in walk(tuple(body))):
            if self.methods:
                raise place.fault(
                    'nothing here reads rows. Add <api:script method="GET"> with a call and a push in it.'
                )
            body.append(Statement("call", {"op": ("restadoGet",)}, (Statement("push", {}, (), place),), place))
        return Script(file, self.info, tuple(self.declarations), tuple(body))

    def file(self, name: str, asked_at: Place) -> list[Statement]:
        if name.lower() in self.within:
            raise asked_at.fault(f"{name} includes or calls itself, which would never end.")
        self.used.append(name)
        if len(self.within) >= MAX_INCLUDE_DEPTH or len(self.used) > MAX_FILES_USED:
            raise asked_at.fault(f"files may use others {MAX_INCLUDE_DEPTH} deep, and {MAX_FILES_USED} times in all.")
        source = self.read(name)
        if source is None:
            raise asked_at.fault(f"the profile has no file {name}. Put it in the profile's folder.")
        roots = parse_markup(source, name)
        if not roots:
            raise Place(name, 1).fault("there is no script in this file. It should start with <api:script>.")
        outer, self.within = self.within, (*self.within, name.lower())
        statements = self.block(Element("script", {}, list(roots), Place(name, 1)), False)
        self.within = outer
        return statements

    def block(self, parent: Element, in_value: bool) -> list[Statement]:
        statements = []
        for child in _joined(parent.children):
            if isinstance(child, str):
                if in_value:
                    statements.append(Statement("text", {"value": _template(child, parent.place)}, (), parent.place))
            elif child.tag == "info":
                self.declare(child)
            elif child.tag == "script":
                statements += self.section(child)
            elif child.tag == "include":
                if "file" not in child.attributes:
                    raise child.place.fault("<include> needs a file attribute.")
                statements += self.file(_beside(child.place.file, child.attributes["file"]), child.place)
            else:
                statements.append(self.statement(child, parent.tag, in_value))
        return statements

    def declare(self, info: Element) -> None:
        self.info = info.attributes | self.info
        for element in info.elements:
            if element.tag not in ("attr", "input", "output"):
                raise element.place.fault(f"<info> holds attr and input elements, not <{element.tag}>.")
            self.declarations.append(element)

    def section(self, script: Element) -> list[Statement]:
        if script.attributes.get("language", "").strip():
            raise script.place.fault(f"scripts in {script.attributes['language']} are not supported.")
        methods = set(re.findall(r"\w+", script.attributes.get("method", "").upper()))
        if not methods:
            return self.block(script, False)
        if unknown := methods.difference(_METHODS):
            raise script.place.fault(f'{min(unknown)} is not a method. A SELECT runs the block with method="GET".')
        self.methods |= methods
        if "GET" in methods:
            self.selects += self.block(script, False)
        return []

    def statement(self, element: Element, parent: str, in_value: bool) -> Statement:
        keyword, place = element.tag, element.place
        if keyword not in _KEYWORDS:
            mend = " Declare it inside <api:info>." if keyword in ("attr", "input") else suggestion(keyword, _KEYWORDS)
            raise place.fault(f"the keyword <{keyword}> is not supported.{mend}")
        if keyword in _PARENTS and parent not in _PARENTS[keyword]:
            raise place.fault(f"<{keyword}> must stand inside one of: {', '.join(sorted(_PARENTS[keyword]))}.")
        written = {_SYNONYMS.get(name, name): text for name, text in element.attributes.items()}
        if _KEYWORDS[keyword] and not written.keys() & set(_KEYWORDS[keyword]):
            raise place.fault(f"<{keyword}> needs the attribute {' or '.join(_KEYWORDS[keyword])}.")
        text = "".join(child for child in element.children if isinstance(child, str))
        if keyword == "setc":
            attributes = {name: _template(value, place) for name, value in written.items() if name != "value"}
            return Statement("set", attributes | {"value": (written.get("value", text.strip()),)}, (), place)
        attributes = {name: _template(value, place) for name, value in written.items()}
        if keyword == "setm":
            return Statement("try", {}, tuple(_assignments(text, attributes, place)), place)
        stray = written.keys() - {"attr", "item"}
        if keyword == "set" and stray and not stray & {"value", "copyfrom"} and not element.children:
            raise place.fault(f"<set> has no attribute {min(stray)}.{suggestion(min(stray), ['value'])}")
        body = tuple(self.block(element, in_value or keyword == "set"))
        if keyword == "push" and "op" in written:
            keyword, body = "call", (*body, Statement("push", {}, (), place))
        elif keyword == "push" and body:
            return Statement("try", {}, (*body, Statement("push", attributes, (), place)), place)
        return Statement(
            keyword, attributes, body, place, self.procedure(written, place) if keyword == "call" else None
        )

    def procedure(self, call: dict[str, str], place: Place) -> Script | None:
        op = call["op"].partition("?")[0].strip()
        if op.lower() in FETCHING_OPS or op.lower() == SLEEP_OP:
            return None
        file = _beside(place.file, op if op.lower().endswith((".rsb", ".rsd")) else f"{op}.rsb")
        if not op.lower().endswith((".rsb", ".rsd")) and self.read(file) is None:
            raise place.fault(f"the op {op!r} is not supported.{suggestion(op, FETCHING_OPS)}")
        return _Parser(self.read, self.within, self.used).script(file, place)


def _joined(children: list[Element | str]) -> list[Element | str]:
    joined: list[Element | str] = []
    for child in children:
        if isinstance(child, str) and joined and isinstance(joined[-1], str):
            joined[-1] += child
        else:
            joined.append(child)
    return joined


def _beside(file: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), name.strip().replace("\\", "/")))


def _template(source: str, place: Place) -> Template:
    try:
        template = parse_template(source)
        for expression in expressions_in(template):
            for step in expression.steps:
                check_formatter(step.formatter, len(step.arguments))
    except ProfileError as error:
        raise place.fault(str(error)) from None
    return template


def _assignments(text: str, attributes: dict[str, Template], place: Place) -> Iterator[Statement]:
    for offset, line in enumerate(text.split("\n")):
        here = Place(place.file, place.line + offset)
        name, equals, value = (part.strip() for part in line.partition("="))
        if line.strip() and not (name and equals):
            raise here.fault("each line of <setm> is written name = value.")
        if name:
            value = value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value
            yield Statement(
                "set", attributes | {"attr": _template(name, here), "value": _template(value, here)}, (), here
            )

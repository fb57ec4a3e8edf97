"""Works out a statement's attributes and conditions."""

import re
from collections.abc import Callable, Mapping

from apivtab.errors import DataError, MissingInput, ProfileError
from apivtab.script.comparing import OPERATORS, holds, is_true, matches
from apivtab.script.expressions import Expression, Template
from apivtab.script.formatters import ARITHMETIC, apply_formatter
from apivtab.script.items import Scope
from apivtab.script.limits import check_length
from apivtab.script.names import AUTH, CONNECTION, INPUT, NEXT, Name, split_name
from apivtab.script.suggestions import suggestion
from apivtab.script.syntax import Statement
from apivtab.script.usage import Usage, default_in
from apivtab.values.text import Piece, Text, is_unset, literal, not_yet, plain, refiller, unset, with_holes

_QUOTED = r"""'[^']*'|"[^"]*\""""
_SIGN = re.compile(f"{_QUOTED}|({'|'.join(OPERATORS)})")
_OR = re.compile(rf"{_QUOTED}|(\|\|)")
_AND = re.compile(rf"{_QUOTED}|(&&)")


class Evaluator:
    """`outside` answers for the items that the script cannot see into: `_connection`, `_auth` and `_query`."""

    def __init__(self, usage: Usage, scope: Scope, outside: Callable[[Name], Text | None]) -> None:
        self.usage = usage
        self.scope = scope
        self.outside = outside
        self.first_page_default: str | None = None

    def value(self, statement: Statement, attribute: str) -> Text:
        try:
            return self._expand(statement.attributes.get(attribute, ()))
        except ProfileError as error:
            raise error if error.file else statement.place.fault(str(error)) from None
        except DataError as error:
            raise DataError(f"{statement.place}: {error}") from None

    def text(self, statement: Statement, attribute: str) -> str:
        return plain(self.value(statement, attribute))

    def target(self, statement: Statement) -> Name:
        return split_name(self.text(statement, "attr"), self.usage.declared, self.text(statement, "item"))

    def read(self, name: Name) -> Text | None:
        value = self.scope.get(name)
        if value is None and name.item in (CONNECTION, AUTH, "_query"):
            value = self.outside(name)
        return None if value is None or is_unset(value) else value

    def everything(self, item: str) -> Mapping[str, Text]:
        return self.scope.item(item.strip().lower()).everything()

    def passes(self, statement: Statement) -> bool:
        """Whether a conditional's body runs."""
        keyword, attributes = statement.keyword, statement.attributes
        other = self.text(statement, "value")
        if keyword == "match":
            subject = plain(self.read(self.target(statement)) or ()) if "attr" in attributes else other
            return self.matches(statement, subject, "pattern", "type")
        if keyword == "if" and "exp" in attributes:
            return _is_true(self.value(statement, "exp"))
        if keyword == "check" and "value" in attributes:
            return is_true(other)
        name = self.target(statement)
        value = self.read(name)
        text = plain(value or ())
        if keyword == "equals" and value is None and name.attr in self.usage.inputs | self.usage.unknown.keys():
            raise MissingInput(f"{statement.place}: {name} is compared here, but has no value.", str(name))
        test = keyword
        if keyword == "if":
            test = statement.fixed("operator") or ("equals" if "value" in attributes else "notnull")
        if test == "equalsignorecase" or statement.fixed("case") == "ignore":
            text, other = text.lower(), other.lower()
        match test:
            case "check" | "hasvalue":
                return bool(text)
            case "exists" | "notnull":
                return value is not None
            case "null":
                return value is None
            case "equals" | "equalsignorecase":
                return value is not None and _same(text, other)
            case "notequals":
                return not _same(text, other)
            case "lessthan" | "greaterthan":
                return value is not None and holds(text, "<" if test == "lessthan" else ">", other)
        raise statement.place.fault(f"the operator {test!r} is not supported.")

    def matches(self, statement: Statement, subject: str, pattern: str, kind: str) -> bool:
        try:
            return matches(subject, self.text(statement, pattern), statement.fixed(kind))
        except ProfileError as error:
            raise error if error.file else statement.place.fault(str(error)) from None

    def _expand(self, template: Template) -> Text:
        pieces: list[Piece] = []
        for part in template:
            if isinstance(part, str):
                pieces.append(Piece(part))
            else:
                pieces += self._expression(part)
        return tuple(pieces)

    def _expression(self, expression: Expression) -> Text:
        value: Text = ()
        if expression.name:
            name = split_name(plain(self._expand(expression.name)), self.usage.declared)
            found = self.read(name)
            value = self._absent(name, expression) if found is None else found
        for step in expression.steps:
            value = apply_formatter(step.formatter, value, [self._expand(argument) for argument in step.arguments])
            check_length(sum([len(piece.text) for piece in value]))
        return value

    def _absent(self, name: Name, expression: Expression) -> Text:
        # A variable that was set from an unset name still reports that name.
        is_input = not name.item and name.attr in self.usage.inputs
        absent = self.scope.get(name) or unset(f"{INPUT}.{name.attr}" if is_input else str(name))
        absent = not_yet(NEXT) if name.attr == NEXT else absent
        computes = bool(expression.steps) and expression.steps[0].formatter in ARITHMETIC
        if absent[0].name == NEXT:
            self.first_page_default = default_in(expression.steps) or self.first_page_default
            return literal("0") if computes else absent
        if computes and absent[0].name in self.usage.unknown:
            raise ProfileError(
                f"nothing sets {name}.{suggestion(name.attr, self.usage.assigned | self.usage.declared)}"
            )
        return absent


def _same(left: str, right: str) -> bool:
    return left == right or (left.lower() == right.lower() and left.lower() in ("true", "false"))


def _split(outline: str, pattern: re.Pattern[str]) -> list[str]:
    """The parts and the signs between them, alternately; a sign inside the file's quotes is none."""
    parts, position = [], 0
    for match in pattern.finditer(outline):
        if match[1]:
            parts += [outline[position : match.start()], match[1]]
            position = match.end()
    return [*parts, outline[position:]]


def _is_true(condition: Text) -> bool:
    """Signs count only where the file wrote them, so no value can change the test."""
    refilled = refiller(condition)

    def operand(part: str) -> str:
        part = part.strip()
        return plain(refilled(part[1:-1] if re.fullmatch(_QUOTED, part) else part))

    def comparison(part: str) -> bool:
        left, *rest = _split(part, _SIGN)
        return holds(operand(left), rest[0], operand("".join(rest[1:]))) if rest else is_true(operand(left))

    # Lists, not generators: every operand must take its values from `refilled`, in order.
    outcomes = [
        [comparison(part) for part in _split(either, _AND)[::2]] for either in _split(with_holes(condition), _OR)[::2]
    ]
    return any(map(all, outcomes))

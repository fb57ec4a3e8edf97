"""`{name}` placeholders, which are filled after the script has run and only in the file's own text."""

import re
from collections.abc import Callable, Container, Iterator

from msgspec import Struct

from apivtab.script.expressions import Step, constant, parse_steps
from apivtab.script.formatters import apply_formatter, check_formatter
from apivtab.script.limits import check_size
from apivtab.values.text import Piece, Text, literal, plain, refiller, with_holes

_PLACEHOLDER = re.compile(r"\{([^\W\d][\w.@-]*)(?::([^{}|\"\0]++))?\s*+(\|[^{}\0]*+)?\}")
_QUERY_MEMBER = re.compile(r'"query"\s*:\s*"((?:\\.|[^"\\])*)"|[?&]query=([^&]*)', re.DOTALL)
_GRAPHQL = re.compile(
    r"(?:\s|\\[nrt])*+(?:(?:query|mutation|subscription|fragment)\b[^={(]*+(?:\(|\{)|\{(?:\s|\\[nrt])*+[^\W\d])"
)


class Placeholder(Struct, frozen=True):
    name: str
    date_format: str | None
    steps: tuple[Step, ...]
    start: int
    end: int


def find_placeholders(outline: str, known: Container[str] | None = None) -> Iterator[Placeholder]:
    """In an address or header any name is a placeholder; in a body (pass `known`) only a known one is."""
    if "{" not in outline:
        return
    if known is not None and _is_graphql(outline):
        return
    outline = _QUERY_MEMBER.sub(lambda m: " " * len(m[0]) if _is_graphql(m[1] or m[2] or "") else m[0], outline)
    for match in _PLACEHOLDER.finditer(outline):
        name = match[1].lower()
        if known is not None and name not in known:
            continue
        steps = parse_steps(match[3]) if match[3] else ()
        if steps is not None and (not match[2] or name == "refdate"):
            for step in steps:
                check_formatter(step.formatter, len(step.arguments))
            yield Placeholder(name, match[2] and match[2].rstrip(), steps, *match.span())


def _is_graphql(text: str) -> bool:
    """`{user {name}}` is; a search that starts with a placeholder, as `{term} in:title`, is not."""
    return _GRAPHQL.match(text) is not None and _PLACEHOLDER.match(text.lstrip()) is None


def fill(text: Text, value_of: Callable[[str], Text], known: Container[str] | None = None) -> Text:
    outline = with_holes(text)
    if "{" not in outline:
        return text
    refilled = refiller(text)
    pieces: list[Piece] = []
    position = characters = 0
    for placeholder in find_placeholders(outline, known):
        pieces += refilled(outline[position : placeholder.start])
        value = value_of(placeholder.name)
        if placeholder.date_format:
            value = apply_formatter("todate", value, [literal(placeholder.date_format)])
        for step in placeholder.steps:
            value = apply_formatter(step.formatter, value, [literal(constant(a) or "") for a in step.arguments])
        pieces += value
        characters += len(plain(value))
        check_size(characters, len(pieces))
        position = placeholder.end
    return (*pieces, *refilled(outline[position:]))

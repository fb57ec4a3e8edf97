"""The `exp` of an `if`: comparisons, joined by && and ||."""

import re

from apivtab.script.comparing import OPERATORS, holds, is_true
from apivtab.values.text import Text, plain, refiller, with_holes

_QUOTED = r"""'[^']*'|"[^"]*\""""
_SIGN = re.compile(f"{_QUOTED}|({'|'.join(OPERATORS)})")
_OR = re.compile(rf"{_QUOTED}|(\|\|)")
_AND = re.compile(rf"{_QUOTED}|(&&)")
_WORD = re.compile(rf"{_QUOTED}|(?<=\s)(and|or)(?=\s)", re.IGNORECASE)


def _split(outline: str, pattern: re.Pattern[str]) -> list[str]:
    """The parts and the signs between them, alternately; a sign inside the file's quotes is none."""
    parts, position = [], 0
    for match in pattern.finditer(outline):
        if match[1]:
            parts += [outline[position : match.start()], match[1]]
            position = match.end()
    return [*parts, outline[position:]]


def is_met(condition: Text) -> bool:
    """Signs count only where the file wrote them, so no value can change the test."""
    refilled = refiller(condition)

    def operand(part: str) -> str:
        part = part.strip()
        return plain(refilled(part[1:-1] if re.fullmatch(_QUOTED, part) else part))

    def comparison(part: str) -> bool:
        left, *rest = _split(part, _SIGN)
        return holds(operand(left), rest[0], operand("".join(rest[1:]))) if rest else is_true(operand(left))

    outline = with_holes(condition)
    # In `[genre] == rock and roll`, the word is text.
    if len(_split(outline, _SIGN)) > 3:
        outline = _WORD.sub(lambda found: {"and": "&&", "or": "||"}.get(found[0].lower(), found[0]), outline)
    # Lists, not generators: every operand must take its values from `refilled`, in order.
    outcomes = [[comparison(part) for part in _split(either, _AND)[::2]] for either in _split(outline, _OR)[::2]]
    return any(map(all, outcomes))

"""The keywords that move values between items: `map`, `copyfrom` and the values that `enum` visits."""

import re
from collections.abc import Iterator

from apivtab.script.evaluator import Evaluator
from apivtab.script.items import slots
from apivtab.script.names import Name, split_name
from apivtab.script.syntax import Statement
from apivtab.values.text import Text, derived, literal, plain, shown, slicer


def moved(statement: Statement, evaluator: Evaluator) -> list[tuple[Name, Text]]:
    """What a `map`, or a `set` with `copyfrom`, assigns."""
    if statement.keyword == "map":
        return list(_mapped(statement, evaluator))
    item = evaluator.text(statement, "item").strip().lower()
    source = evaluator.everything(evaluator.text(statement, "copyfrom")) if "copyfrom" in statement.attributes else {}
    return [(Name(item, attr), value) for attr, value in source.items()]


def _mapped(statement: Statement, evaluator: Evaluator) -> Iterator[tuple[Name, Text]]:
    to, source = evaluator.text(statement, "to"), evaluator.text(statement, "from")
    for pair in filter(str.strip, evaluator.text(statement, "map").split(",")):
        left, _, right = pair.partition("=")
        target, wanted = (
            split_name(left, evaluator.usage.declared, to),
            split_name(right or left, evaluator.usage.declared, source),
        )
        if wanted.attr.endswith("*"):
            for attr, value in evaluator.everything(wanted.item).items():
                if attr.startswith(wanted.attr[:-1]):
                    yield Name(target.item, target.attr.removesuffix("*") + attr[len(wanted.attr) - 1 :]), value
        elif (found := evaluator.read(wanted)) is not None:
            yield target, found


def enumerated(statement: Statement, evaluator: Evaluator) -> Iterator[dict[str, Text]]:
    """`_value`, and `_attr` where there is one, for each turn."""
    if "list" in statement.attributes:
        return ({"_value": value} for value in _listed(statement, evaluator))
    if "range" in statement.attributes:
        return ({"_value": value} for value in _ranged(statement, evaluator.value(statement, "range")))
    name = evaluator.target(statement)
    values = evaluator.everything(name.item)
    prefix = evaluator.text(statement, "prefix").lower() or name.attr.removesuffix("*")
    stems = sorted({attr.partition("#")[0] for attr in values if attr.startswith(prefix)})
    one_list = bool(name.attr) and not name.attr.endswith("*")
    most = None if statement.fixed("expand") == "true" or (one_list and not statement.fixed("expand")) else 1
    return (
        {"_attr": literal(stem), "_value": value}
        for stem in ([name.attr.removesuffix("#")] if one_list else stems)
        for value in list(slots(values, stem).values())[:most]
    )


def _listed(statement: Statement, evaluator: Evaluator) -> Iterator[Text]:
    whole = evaluator.value(statement, "list")
    separator = evaluator.text(statement, "sep").replace("\\n", "\n").replace("\\t", "\t") or "\n"
    text, cut, start = plain(whole), slicer(whole), 0
    while start < len(text):
        end = len(text) if (found := text.find(separator, start)) < 0 else found
        if (part := text[start:end]).strip():
            yield cut(start + len(part) - len(part.lstrip()), start + len(part.rstrip()))
        else:
            evaluator.steps.take()
        start = end + len(separator)


def _ranged(statement: Statement, bounds: Text) -> Iterator[Text]:
    if numbers := re.fullmatch(r"\s*(-?[0-9]{1,18})\s*\.\.\s*(-?[0-9]{1,18})\s*", plain(bounds)):
        return (derived(str(n), bounds, bare=True) for n in range(int(numbers[1]), int(numbers[2]) + 1))
    if letters := re.fullmatch(r"\s*([A-Za-z])\s*\.\.\s*([A-Za-z])\s*", plain(bounds)):
        return (derived(chr(code), bounds) for code in range(ord(letters[1]), ord(letters[2]) + 1))
    raise statement.place.fault(f"a range is written 1..9 or a..z, not {shown(bounds)}.")

"""A reply as a tree to show, in which each node knows its path."""

from typing import Any

from msgspec import Struct

from apivtab.wizard.draft import Draft, Format
from apivtab.wizard.inference import trees
from apivtab.wizard.inference.rows import STAR, is_keyed
from apivtab.wizard.inference.trees import Keys, Verbatim, is_scalar
from apivtab.wizard.sample import Sample

_DEPTH = 12
_MOST_CHILDREN = 300
_EXAMPLE_SIZE = 120


class Node(Struct, kw_only=True):
    """An array's elements are merged into one set of children, and the members of an object keyed by data into `*`.

    `path` is absolute, and serves as a row path, a paging path or a column's path.
    """

    name: str
    path: str
    kind: str  # object, array or value
    count: int = 0  # An array's elements.
    example: str | None = None
    children: list["Node"] = []


def outline(draft: Draft, sample: Sample) -> Node:
    format = format_for(draft, sample)
    tree = trees.parse(sample, format)

    def node(values: list[Any], keys: Keys) -> Node:
        items = [item for value in values for item in (value if type(value) is list else [value])]
        objects = [item for item in items if type(item) is dict]
        cells = [item for item in items if type(item) is list]
        is_array = any(type(value) is list for value in values)
        members: dict[str, list[Any]] = {}
        keyed = format == "json" and not is_array and is_keyed(objects)
        for item in objects:
            for key, value in item.items():
                members.setdefault(STAR if keyed else key, []).append(value)
        for row in cells:
            for at, value in enumerate(row):
                members.setdefault(Verbatim(f"[{at}]"), []).append(value)
        shown = list(members.items())[:_MOST_CHILDREN] if len(keys) < _DEPTH else []
        example = next((item for item in items if item is not None and is_scalar(item)), None)
        text = str(example).lower() if type(example) is bool else sample.redact(str(example))[:_EXAMPLE_SIZE]
        is_own = format == "csv" or (bool(keys) and keys[-1].startswith("[") and isinstance(keys[-1], Verbatim))
        return Node(
            name=sample.redact(str(keys[-1])) if keys else format,
            path=sample.redact(trees.relative(keys[-1:]) if is_own and keys else trees.absolute(keys, format)),
            kind="array" if is_array else "object" if objects else "value",
            count=len(items) if is_array else 0,
            example=None if example is None else text,
            children=[node(below, (*keys, key)) for key, below in shown],
        )

    return node(list(tree.values()), tuple(tree)) if format == "xml" else node([tree], ())


def format_for(draft: Draft, sample: Sample) -> Format:
    """JSON is only a draft's default, so the reply decides unless the draft says something else."""
    return trees.format_of(sample) if draft.format == "json" else draft.format

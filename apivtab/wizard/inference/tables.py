"""Completes a draft from its replies: format, row path and columns."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from apivtab.documents import Shape, reader_for
from apivtab.errors import ReplyError
from apivtab.wizard.draft import Column, Draft, Parameter
from apivtab.wizard.inference import trees
from apivtab.wizard.inference.columns import Found, columns_of
from apivtab.wizard.inference.outline import format_for
from apivtab.wizard.inference.rows import find_rows
from apivtab.wizard.inference.types import type_of
from apivtab.wizard.names import identifier, unused
from apivtab.wizard.sample import Sample


def infer(draft: Draft, sample: Sample, *later: Sample) -> Draft:
    """A copy of the draft with its format, its columns and, unless it has one, its row path. `later` are more pages.

    An input keeps a column's name only if the records bear out that they are the same thing.
    """
    draft = replace(draft, format=format_for(draft, sample), notes=list(draft.notes))
    if not draft.row_path and draft.format != "csv":
        _refuse_failure(draft, sample)
        keys, others = find_rows(trees.parse(sample, draft.format), _topics(draft, sample), draft.format == "xml")
        draft.row_path = trees.absolute(keys, draft.format)
        if others:
            listed = ", ".join(trees.absolute(each.keys, draft.format) for each in others[:5])
            draft.notes.append(f"The rows are those at {draft.row_path}. The table leaves out the lists at {listed}.")
    found = columns_of(draft, [sample, *later])
    found += _context(draft, sample, found)
    draft.columns = [each.column for each in found]
    taken = {each.name.lower() for each in draft.columns} | {each.variable.lower() for each in draft.parameters}
    draft.parameters = [_apart(each, found, taken) for each in draft.parameters]
    return draft


def infer_columns(draft: Draft, sample: Sample) -> list[Column]:
    """The columns of the records at the draft's row path."""
    return infer(draft, sample).columns


def _refuse_failure(draft: Draft, sample: Sample) -> None:
    """An error inside a 200 would otherwise make a fine table of one row."""
    page = reader_for(Shape(format=draft.format)).read(sample.body, sample.charset, redact=sample.redact)
    if page.failure is not None:
        raise ReplyError(f"{sample.url} reports a failure: {sample.redact(page.failure)[:500]}", sample.status)


def _topics(draft: Draft, sample: Sample) -> list[str]:
    return [*sample.url.partition("?")[0].rstrip("/").split("/")[-2:], draft.name]


def _context(draft: Draft, sample: Sample, found: Sequence[Found]) -> list[Found]:
    """A bare `{"USD": 1.1}` means little without the base and the day that stand beside it."""
    tree = trees.parse(sample, draft.format) if draft.row_path.endswith("*") and found[-1].column.path == "." else None
    if type(tree) is not dict or draft.row_path == "/json/*":
        return []
    taken = {each.column.name.lower() for each in found}
    taken |= {each.variable.lower() for each in draft.parameters if each.kind == "option"}
    context = []
    for key, value in trees.scalars(tree):
        if type(value) is str and identifier(key):
            typed = type_of(key, [value], all_text=False)
            path = trees.absolute((key,), draft.format)
            column = Column(name=unused(identifier(key), taken), path=path, type=typed.type, format=typed.format)
            context.append(Found(column, [value]))
    return context


def _apart(parameter: Parameter, found: Sequence[Found], taken: set[str]) -> Parameter:
    """Under `type=full`, a column `type` of cats and dogs must not have its WHERE sent to the API."""
    sent = parameter.example or parameter.value
    for column, values in found if parameter.kind == "input" and sent else ():
        is_same = not column.format and all(_as_sent(value) == sent for value in values)
        if column.name.lower() == parameter.variable.lower() and not is_same:
            return replace(parameter, alias=unused(f"{parameter.variable}_param", taken))
    return parameter


def _as_sent(value: Any) -> str:
    return str(value).lower() if type(value) is bool else str(value)

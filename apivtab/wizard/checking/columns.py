"""Whether the columns fit the replies: NULLs, types, fields left out, and the key."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from apivtab.errors import Error
from apivtab.script.suggestions import suggestion
from apivtab.wizard.checking.subject import Subject
from apivtab.wizard.draft import Finding
from apivtab.wizard.inference import trees
from apivtab.wizard.inference.columns import columns_of
from apivtab.wizard.inference.rows import find_rows

_MOST_LISTED = 20
_CANONICAL = {
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
    "datetime": re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{3})?"),
    "time": re.compile(r"\d\d:\d\d:\d\d(?:\.\d{3})?"),
}


def check_columns(subject: Subject) -> Iterator[Finding]:
    rows, unmapped = len(subject.base.rows), _unmapped(subject)
    for at, column in enumerate(subject.base.columns):
        values = [value for value in subject.values(at) if value is not None]
        if not values and not column.echoes:
            place = f" Nothing is at its path, {column.path}." if column.path else ""
            mend = suggestion((column.path or column.name).rpartition("/")[2], unmapped)
            message = f'"{column.name}" is NULL in all {rows:,} rows read.{place}{mend}'
            yield subject.finding("warning", message, column=column.name)
        if misfits := [value for value in values if _misses(column.kind.name, value)]:
            mend = "Set other:format, or" if column.kind.name in _CANONICAL else "To compare them alike,"
            message = (
                f'"{column.name}" is of type {column.kind.name}, but {len(misfits):,} of {len(values):,} values '
                f"are not and stay text, such as {subject.quoted(misfits[0])}. {mend} choose another type."
            )
            yield subject.finding("warning", message, column=column.name)
    yield from _check_key(subject)
    if unmapped:
        rest = f" and {len(unmapped) - _MOST_LISTED} more" if len(unmapped) > _MOST_LISTED else ""
        yield subject.finding("note", f"no column maps these fields: {', '.join(unmapped[:_MOST_LISTED])}{rest}.")


def explain_no_rows(subject: Subject) -> Finding:
    """XML shows an empty list and a misspelt row path in the same way."""
    if (draft := subject.draft) and (page := subject.base.last_page()) and not page.count:
        sample = subject.sample(subject.base.replies[0])
        with contextlib.suppress(Error):
            keys = find_rows(trees.parse(sample, draft.format), [draft.name], draft.format == "xml")[0]
            path = trees.absolute(keys, draft.format)
            found = [node for node, _, _ in trees.records(replace(draft, row_path=path), sample) if type(node) is dict]
            wanted = {(column.path or "").rpartition("/")[2].lower() for column in subject.base.columns}
            if len(found) > 1 and any(key.lower() in wanted or key.lower()[1:] in wanted for key in found[0]):
                message = (
                    f"rows are lost: the row path finds nothing, but the reply has {len(found):,} records at {path}."
                )
                return subject.finding("error", f"{message} Mend the path.", setting="repeatelement")
    return subject.finding("warning", "the API gave no rows, so the columns and filters are untried.")


def _misses(kind: str, value: object) -> bool:
    if not isinstance(value, str) or kind == "string" or not value:
        return False
    if kind == "decimal":  # Its digits are kept as text on purpose.
        return not re.fullmatch(r"-?\d+(?:\.\d+)?", value)
    return kind not in _CANONICAL or not _CANONICAL[kind].fullmatch(value)


def _check_key(subject: Subject) -> Iterator[Finding]:
    if not subject.keys:
        return
    names = [subject.base.columns[at].name for at in subject.keys]
    groups: dict[tuple[object, ...], Counter[object]] = {}
    for row in subject.base.rows:
        groups.setdefault(tuple(row[at] for at in subject.keys), Counter())[row] += 1
    if blank := sum(rows.total() for key, rows in groups.items() if None in key):
        message = f'the key "{", ".join(names)}" is NULL in {blank:,} of {len(subject.base.rows):,} rows.'
        yield subject.finding("warning", message, column=names[0])
    if repeated := {key: rows for key, rows in groups.items() if rows.total() > 1 and None not in key}:
        key, rows = max(repeated.items(), key=lambda each: len(each[1]))
        cause = (
            "Those rows differ, so a sync would keep only one of them. Choose another key."
            if len(rows) > 1
            else "The same row comes more than once. Check that the pages do not overlap."
        )
        shown = ", ".join(map(subject.quoted, key))
        message = f'the key "{", ".join(names)}" repeats: {rows.total():,} rows have {shown}. {cause}'
        yield subject.finding("error", message, column=names[0])


def _unmapped(subject: Subject) -> list[str]:
    draft = subject.draft
    if draft is None:
        return []
    try:
        fields = columns_of(draft, [subject.sample(reply) for reply in subject.base.filled])
    except Error:
        return []
    row = _folded(trees.names_in(draft.row_path.removesuffix("/*"), draft.format, is_row=True) or ())
    mapped = []
    for path in subject.table.endpoint.paths.values():
        names = _folded(trees.names_in(path, draft.format) or ())
        mapped.append(names[len(row) :] if path.startswith(("/", "$")) and names[: len(row)] == row else names)

    def is_mapped(path: str) -> bool:
        names = _folded(trees.names_in(path, draft.format) or ())
        return not names or any(each and each[: len(names)] == names[: len(each)] for each in mapped)

    return [each.column.path for each in fields if not is_mapped(each.column.path)]


def _folded(names: trees.Keys) -> trees.Keys:
    return tuple(name.lstrip("@").rpartition(":")[2].casefold() for name in names)

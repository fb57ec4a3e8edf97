"""What a sync will do to the table that is there. It refuses whatever would lose something, unless told to."""

from typing import NamedTuple

from apivtab.errors import ProgrammingError
from apivtab.sync.request import Request
from apivtab.sync.selection import Selection
from apivtab.sync.target import Stored, StoredColumn


class Change(NamedTuple):
    is_afresh: bool  # None of the rows that are there matter.
    extras: list[StoredColumn]  # The columns that stay, though the selection lacks them.
    notes: list[str]


def plan_change(stored: Stored | None, selection: Selection, request: Request) -> Change:
    notes: list[str] = []

    def overrule(problem: str, remedy: str, outcome: str) -> None:
        if not request.replace:
            raise ProgrammingError(f"{problem}. {remedy}, or add --replace to {outcome}.")

    if stored is None:
        return Change(True, [], notes)
    if (record := stored.record) is None:
        overrule("the file has a table of this name that no sync made", "Choose another with --as", "replace it")
        return Change(True, [], notes)

    made = record.details.columns
    wanted = {field.name.lower(): field for field in selection.fields}
    key = [name.lower() for name in selection.named(selection.key)]
    has_same_key = sorted(key) == sorted(stored.key) and all(made.get(name) == wanted[name].declared for name in key)
    is_afresh = False
    if record.mode == "parts" and not request.each:
        overrule("the table holds a backfill", "Give --each again, choose another table with --as", "start afresh")
        is_afresh = True
    elif request.each and not all(name.lower() in stored.columns for name in selection.named(selection.parts)):
        overrule("the rows that the table holds belong to no part", "Choose another table with --as", "start afresh")
        is_afresh = True
    elif not has_same_key:
        if request.mode != "full" and record.mode != "full":
            overrule("the table's rows were gathered under another key", "Choose another with --as", "start afresh")
        is_afresh = True

    for name in wanted.keys() & (stored.columns.keys() - made.keys()):
        problem = f"the source now has a column {wanted[name].name}, and so has the table, which no sync made"
        overrule(problem, "Rename the table's", "overwrite it")
    # Values that the API does not give stay with their rows by key, or because the rows themselves stay.
    can_carry = bool(key) and not is_afresh
    extras = []
    for name, column in stored.columns.items():
        if name in wanted:
            continue
        if name in made and (request.replace or (selection.table is None and request.mode == "full")):
            notes.append(f"the column {column.name} is no longer in the source, and has been dropped.")
        elif column.is_generated or can_carry:
            extras.append(column)
            if name in made:
                notes.append(
                    f"the column {column.name} has left the source. It keeps its last values; --replace drops it."
                )
        else:
            problem = f"the source has no column {column.name}, and no unchanged key could keep its values in place"
            overrule(problem, "Choose another table with --as", "drop the column")
            notes.append(f"the column {column.name} has been dropped.")
    for name, field in wanted.items():
        if made.get(name) and field.declared and made[name] != field.declared:
            notes.append(f"the column {field.name} was {made[name]}, and is now {field.declared}.")
    return Change(is_afresh, extras, notes)

"""A parsed file, before any option is known."""

from itertools import count, islice
from pathlib import PurePosixPath

from msgspec import Struct

from apivtab.profile.declarations import Declaration, read_declaration
from apivtab.profile.files import ProfileFiles
from apivtab.profile.settings import check_settings
from apivtab.script.markup import Place
from apivtab.script.names import INPUT, NEXT
from apivtab.script.suggestions import suggestion
from apivtab.script.syntax import parse_script
from apivtab.script.usage import Usage

MAX_COLUMNS = 1900
_MOST_WARNINGS = 20


class Description(Struct, frozen=True):
    file: str
    attrs: dict[str, Declaration]  # By lower-case name, in file order.
    inputs: dict[str, Declaration]
    usage: Usage
    warnings: list[str]


def table_name(file: str) -> str:
    return PurePosixPath(file).stem


def describe(file: str, files: ProfileFiles) -> Description:
    script = parse_script(file, files.read_text)
    warnings = list(script.warnings)
    declared: dict[str, dict[str, Declaration]] = {"attr": {}, "input": {}}
    if len(script.declarations) > MAX_COLUMNS:
        raise Place(file, 1).fault(f"the file declares more than {MAX_COLUMNS} columns, which is the limit.")
    for element in script.declarations:
        new = read_declaration(element, warnings)
        # Paging state is never a column.
        same_kind = declared["input" if new.tag == "input" or new.name.lower() == NEXT else "attr"]
        if (old := same_kind.get(new.name.lower())) and old.path != new.path and new.tag != "input":
            free = next(n for n in count(2) if f"{new.name}_{n}".lower() not in same_kind)
            new = new._replace(name=f"{new.name}_{free}")
            warnings.append(f'{new.place}: "{old.name}" is declared twice, so this one is named "{new.name}".')
        same_kind.setdefault(new.name.lower(), new)
    attrs, inputs = declared["attr"], declared["input"]
    if not attrs:
        raise Place(file, 1).fault('the file declares no column. Add <attr name="..."/> elements inside <api:info>.')
    sent = frozenset(name for each in (*attrs.values(), *inputs.values()) for name in each.sent_names)
    usage = Usage(script, frozenset(attrs), frozenset(inputs), sent)
    warnings += check_settings(usage)
    for name, place in islice(usage.unknown.items(), _MOST_WARNINGS):
        mend = suggestion(name.rpartition(".")[2], usage.declared | usage.assigned)
        if mend or name.startswith(INPUT):
            warnings.append(f"{place}: the script reads {name}, which nothing declares or sets.{mend}")
    return Description(file, attrs, inputs, usage, warnings)

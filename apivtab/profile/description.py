"""A parsed file, before any option is known."""

from pathlib import PurePosixPath
from typing import NamedTuple

from apivtab.documents import check_path
from apivtab.errors import ProfileError
from apivtab.profile.declarations import Declaration, read_declaration
from apivtab.profile.files import ProfileFiles
from apivtab.script.markup import Place
from apivtab.script.names import INPUT, NEXT
from apivtab.script.suggestions import suggestion
from apivtab.script.syntax import parse_script
from apivtab.script.usage import Usage

MAX_COLUMNS = 1900
ROW_PATH_SETTINGS = ("repeatelement", "jsonpath", "xpath")
# A slip in one of these would lose rows without a sign, so a near miss that nothing reads is a fault.
_PAGING_SETTINGS = (
    *("pageurlpath", "pageurlbase", "pagetokenpath", "pagetokenparam", "pageoffsetparam", "pagenumberparam"),
    *("pagelastpath", "pagesizeparam", "pagetotalpath", "hasmorepath"),
)


class Description(NamedTuple):
    file: str
    attrs: dict[str, Declaration]  # By lower-case name, in file order.
    inputs: dict[str, Declaration]
    usage: Usage
    warnings: list[str]


def table_name(file: str) -> str:
    return PurePosixPath(file).stem


def describe(file: str, files: ProfileFiles) -> Description:
    script = parse_script(file, files.read_text)
    warnings: list[str] = []
    declared: dict[str, dict[str, Declaration]] = {"attr": {}, "input": {}}
    for element in script.declarations:
        new = read_declaration(element, warnings)
        # Paging state is never a column.
        same_kind = declared["input" if new.tag == "input" or new.name.lower() == NEXT else "attr"]
        while (old := same_kind.get(new.name.lower())) and (old.path != new.path and new.tag != "input"):
            new = new._replace(name=f"{new.name}_2")
            warnings.append(f'{new.place}: "{old.name}" is declared twice, so this one is named "{new.name}".')
        same_kind.setdefault(new.name.lower(), new)
    attrs, inputs = declared["attr"], declared["input"]
    if not attrs:
        raise Place(file, 1).fault('the file declares no column. Add <attr name="..."/> elements inside <api:info>.')
    if len(attrs) + len(inputs) > MAX_COLUMNS:
        raise Place(file, 1).fault(f"the file declares more than {MAX_COLUMNS} columns, which is the limit.")
    usage = Usage(script, frozenset(attrs), frozenset(inputs))
    _check_settings(usage)
    for name, place in usage.unknown.items():
        mend = suggestion(name.rpartition(".")[2], usage.declared | usage.assigned)
        if mend or name.startswith(INPUT):
            warnings.append(f"{place}: the script reads {name}, which nothing declares or sets.{mend}")
    return Description(file, attrs, inputs, usage, warnings)


def _check_settings(usage: Usage) -> None:
    for setting in (*ROW_PATH_SETTINGS, "subrepeatelement", "elementmappath"):
        for text, place in usage.constants(setting):
            try:
                if text.strip():
                    check_path(text.strip(), row=setting != "elementmappath")
            except ProfileError as error:
                raise place.fault(str(error)) from None
    for name in usage.never_read() - {*_PAGING_SETTINGS, "pagesize", "pageidcolumns"}:
        if name.endswith(("path", "param", "pth", "parm", "params")) and (mend := suggestion(name, _PAGING_SETTINGS)):
            for _, place in usage.constants(name):
                raise place.fault(f"the setting {name} is not supported.{mend}")

"""A profile's script files: listing, opening and saving them."""

import codecs
from collections.abc import Mapping

import apsw
from msgspec import Struct

from apivtab.errors import Error, ProfileError, ProgrammingError
from apivtab.profile.description import table_name
from apivtab.profile.manifest import read_manifest
from apivtab.scan import Source, Table
from apivtab.script.limits import MAX_FILE_BYTES
from apivtab.script.markup import parse_markup
from apivtab.wizard import Finding, table_path, text_faults
from apivtab.wizard.studio.folder import SAMPLES, SCRIPTS, Conflict, version_of
from apivtab.wizard.studio.forms import refuse_secrets
from apivtab.wizard.studio.session import Session, ShownOption


class ShownTable(Struct, kw_only=True):
    name: str
    file: str
    description: str = ""
    columns: list[str] = []
    inputs: list[str] = []
    required: list[str] = []
    keywords: list[str] = []  # The names among these that SQL takes only in quotes.
    fault: str = ""


class Overview(Struct, kw_only=True):
    name: str
    path: str
    read_only: bool
    removable: bool
    tables: list[ShownTable]
    files: list[str]  # Procedures and samples.
    options: list[ShownOption] = []
    fault: str = ""


class Opened(Struct):
    """`text` has no byte order mark and its lines end in a line feed. Saving puts both back as they were."""

    file: str
    text: str
    version: str


def overview(session: Session) -> Overview:
    folder = session.folder
    files = folder.files().tables
    shown = Overview(
        name=session.name,
        path=str(folder.source),
        read_only=folder.read_only,
        removable=session.removable,
        tables=[ShownTable(name=table_name(file), file=file) for file in files],
        files=[name for name in folder.names() if name not in files],
    )
    try:
        read_manifest(folder.files())
        shown.options = session.shown_options()
        if files:
            source = Source(folder.source, session.given)
            for table in shown.tables:
                table.fault = str(source.faults.get(table.name, ""))
                if table.name in source.tables:
                    _describe(table, source.tables[table.name])
            source.close()
    except Error as error:
        shown.fault = str(error)
    return shown


def open_script(session: Session, file: str) -> Opened:
    data = session.folder.read(file)
    if not file.lower().endswith(SCRIPTS):
        raise ProgrammingError(f"{file} is no RSD or RSB file.")
    return Opened(file, _with_line_feeds(session.folder.files().read_text(file) or ""), version_of(data))


def table_file(session: Session, name: str) -> str:
    return table_path(session.folder.path, name.strip()).name


def save_script(
    session: Session, file: str, text: str, opened: Opened | None, options: Mapping[str, str], secret: list[str]
) -> Opened:
    """Saves the options typed beside it too. `opened` is what the text began as; if another file, that is renamed."""
    folder = session.folder
    old = folder.read(opened.file) if opened and opened.file in folder.names() else None
    if opened and old is not None and version_of(old) != opened.version:
        raise Conflict(
            f"{opened.file} has changed on disk since it was opened here. Revert to read it again, and repeat your "
            "changes."
        )
    if (taken := folder.existing(file)) and (opened is None or taken != opened.file):
        raise Conflict(f"{taken} exists already. Choose another name, or delete that table first.")
    text = _with_line_feeds(text)
    refuse_secrets(text, opened.text if opened else "", session)
    if old is not None and opened and text == _with_line_feeds(old.decode("utf-8-sig", "replace")):
        data = old
    else:
        data = text.replace("\n", "\r\n" if old and b"\r\n" in old else "\n").encode(errors="replace")
        data = codecs.BOM_UTF8 + data if old and old.startswith(codecs.BOM_UTF8) else data
    if len(data) > MAX_FILE_BYTES:
        raise ProfileError(f"is larger than the limit of {MAX_FILE_BYTES >> 20} MB.", file)
    session.store(options, secret)
    folder.write(file, data)
    if opened and old is not None and opened.file != file and not taken:
        folder.delete(opened.file)
    return Opened(file, text, version_of(data))


def upload(session: Session, file: str, data: bytes, *, replace: bool) -> None:
    if not file.lower().endswith(SCRIPTS + SAMPLES):
        raise ProgrammingError(f"only files that end in {', '.join(SCRIPTS + SAMPLES)} can be uploaded.")
    if (taken := session.folder.existing(file)) and not replace:
        raise Conflict(f"{taken} exists already.")
    refuse_secrets(data.decode(errors="replace"), "", session)
    session.folder.write(taken or file, data)


def faults_of(session: Session, file: str, text: str) -> list[Finding]:
    """A procedure means little without its caller, so only its markup is checked."""
    if file.lower().endswith(".rsd"):
        return text_faults(session.trial_folder, table_name(file), text, session.given)
    try:
        parse_markup(text, file)
    except ProfileError as fault:
        message = str(fault).removeprefix(f"{file}:{fault.line}: ")
        return [Finding(level="error", message=message, file=file, line=fault.line)]
    return []


def refuse_new_faults(session: Session, file: str, text: str, opened: Opened | None) -> None:
    """The form shows no line numbers, so it must not be what breaks a file."""
    known = {each.message for each in faults_of(session, file, opened.text)} if opened else set()
    for each in faults_of(session, file, text):
        if each.level == "error" and each.file == file and each.message not in known:
            raise ProfileError(each.message)


def _describe(shown: ShownTable, table: Table) -> None:
    columns = table.endpoint.columns
    shown.description = table.endpoint.description
    shown.columns = [column.name for column in columns if not column.hidden]
    shown.inputs = [column.name for column in columns if column.hidden]
    shown.required = [column.name for column in columns if column.name in table.required]
    shown.keywords = [name for name in (shown.name, *shown.columns, *shown.inputs) if name.upper() in apsw.keywords]


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")

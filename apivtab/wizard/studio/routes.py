"""What the page can ask for. Bodies and answers are JSON; a failure is `{"error": message}`."""

import json
import re
import secrets
from typing import TypeVar

import msgspec
from flask import Blueprint, Response, current_app, request
from msgspec import Struct

from apivtab.errors import ProgrammingError
from apivtab.profile.description import table_name
from apivtab.wizard import Sample
from apivtab.wizard.studio import queries, tables, trying
from apivtab.wizard.studio.forms import Form, check_columns, check_parameters, form_of, tidy
from apivtab.wizard.studio.session import Session
from apivtab.wizard.studio.tables import Opened
from apivtab.wizard.studio.workspace import Workspace

_Body = TypeVar("_Body")
_SAMPLES_KEPT = 4

api = Blueprint("api", __name__, url_prefix="/api/profiles")
_samples: dict[str, Sample] = {}


class Named(Struct):
    name: str


class OptionChanges(Struct):
    options: dict[str, str]
    secret: list[str] = []


class Text(Struct):
    file: str
    text: str
    inputs: dict[str, str] = {}
    options: dict[str, str] = {}
    opened: Opened | None = None


class Filled(Struct):
    form: Form
    sample: str = ""
    opened: Opened | None = None


class Sql(Struct):
    run: str
    sql: str = ""


def as_json(value: object, status: int = 200) -> Response:
    # A reply may hold half of a surrogate pair, which the engine reads as U+FFFD too.
    text = re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(msgspec.to_builtins(value), ensure_ascii=False))
    return Response(text, status, mimetype="application/json")


@api.get("")
def list_profiles() -> Response:
    workspace = _workspace()
    profiles = [
        {"name": session.name, "tables": list(map(table_name, session.folder.files().tables))}
        for session in workspace.sessions
    ]
    return as_json({"profiles": profiles, "home": workspace.home and str(workspace.home)})


@api.post("")
def add_profile() -> Response:
    return as_json(Named(_workspace().create(_body(Named).name).name))


@api.get("/<profile>")
def show_profile(profile: str) -> Response:
    return as_json(tables.overview(_session(profile)))


@api.patch("/<profile>")
def rename_profile(profile: str) -> Response:
    return as_json(Named(_workspace().rename(profile, _body(Named).name).name))


@api.delete("/<profile>")
def delete_profile(profile: str) -> Response:
    _workspace().delete(profile)
    return as_json({})


@api.patch("/<profile>/options")
def change_options(profile: str) -> Response:
    changes = _body(OptionChanges)
    _session(profile).store(changes.options, changes.secret)
    return as_json({})


@api.get("/<profile>/files/<path:file>")
def open_file(profile: str, file: str) -> Response:
    return as_json(tables.open_script(_session(profile), file))


@api.put("/<profile>/files/<path:file>")
def upload_file(profile: str, file: str) -> Response:
    tables.upload(_session(profile), file, request.get_data(), replace="replace" in request.args)
    return as_json({})


@api.delete("/<profile>/files/<path:file>")
def delete_file(profile: str, file: str) -> Response:
    _session(profile).folder.delete(file)
    return as_json({})


@api.post("/<profile>/text/form")
def read_text(profile: str) -> Response:
    given = _body(Text)
    return as_json(form_of(table_name(given.file), given.text))


@api.post("/<profile>/text/faults")
def check_text(profile: str) -> Response:
    given = _body(Text)
    return as_json(tables.faults_of(_session(profile), given.file, given.text))


@api.post("/<profile>/text/preview")
def preview_text(profile: str) -> Response:
    given = _body(Text)
    return as_json(
        trying.first_page(_session(profile), table_name(given.file), given.text, given.inputs, given.options)
    )


@api.post("/<profile>/text/save")
def save_text(profile: str) -> Response:
    session, given = _session(profile), _body(Text)
    is_open = given.opened and given.opened.file == given.file
    file = given.file if is_open else tables.table_file(session, table_name(given.file))
    secret = session.secrets_read_by(given.text)
    return as_json(tables.save_script(session, file, given.text, given.opened, given.options, secret))


@api.post("/<profile>/form/tidy")
def tidy_form(profile: str) -> Response:
    return as_json({"form": _filled(profile).form})


@api.post("/<profile>/form/text")
def write_form(profile: str) -> Response:
    form = _filled(profile).form
    return as_json({"form": form, "text": form.text})


@api.post("/<profile>/form/send")
def send_form(profile: str) -> Response:
    form = _filled(profile).form
    sample, verdict = trying.send(_session(profile), form)
    _samples[key := secrets.token_hex(8)] = sample
    for old in list(_samples)[:-_SAMPLES_KEPT]:
        _samples.pop(old, None)
    found = None if sample.error else trying.fields(form, sample)
    return as_json({"form": form, "sample": key, "reply": trying.readable(sample), "fields": found, "verdict": verdict})


@api.post("/<profile>/form/fields")
def find_fields(profile: str) -> Response:
    given = _body(Filled)
    if (sample := _samples.get(given.sample)) is None:
        raise ProgrammingError("that reply is no longer kept. Send the request again.")
    return as_json(trying.fields(given.form, sample))


@api.post("/<profile>/form/prove")
def prove_form(profile: str) -> Response:
    form = _filled(profile).form
    return as_json({"verdict": trying.prove(_session(profile), form), "form": form})


@api.post("/<profile>/form/preview")
def preview_form(profile: str) -> Response:
    form = _filled(profile).form
    check_parameters(form)
    check_columns(form)
    return as_json(
        trying.first_page(_session(profile), form.draft.name.strip(), form.text, form.draft.examples, form.options)
    )


@api.post("/<profile>/form/save")
def save_form(profile: str) -> Response:
    session, given = _session(profile), _filled(profile)
    form, opened, name = given.form, given.opened, given.form.draft.name.strip()
    check_parameters(form)
    check_columns(form)
    file = opened.file if opened and table_name(opened.file) == name else tables.table_file(session, name)
    tables.refuse_new_faults(session, file, form.text, opened)
    return as_json(tables.save_script(session, file, form.text, opened, form.options, form.secret_names))


@api.post("/<profile>/sql")
def run_sql(profile: str) -> Response:
    given = _body(Sql)
    return as_json(queries.run_sql(_session(profile), given.sql, given.run))


@api.post("/<profile>/sql/stop")
def stop_sql(profile: str) -> Response:
    queries.stop_sql(_body(Sql).run)
    return as_json({})


def _workspace() -> Workspace:
    workspace: Workspace = current_app.config["WORKSPACE"]
    return workspace


def _session(profile: str) -> Session:
    return _workspace().session(profile)


def _body(kind: type[_Body]) -> _Body:
    return msgspec.json.decode(request.get_data(), type=kind)


def _filled(profile: str) -> Filled:
    given = _body(Filled)
    tidy(given.form, _session(profile))
    return given

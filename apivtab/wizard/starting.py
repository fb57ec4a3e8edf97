"""Turns what `apivtab new` is given into a draft, and a finished draft into a first query."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import get_args
from urllib.parse import unquote

from apivtab.errors import OperationalError, OptionError, ProgrammingError
from apivtab.profile.options import read_options
from apivtab.profile.settings import PAGING_SETTINGS, ROW_PATH_SETTINGS
from apivtab.sqlite.schema import quoted
from apivtab.wizard.addresses import draft_from_address
from apivtab.wizard.credentials import TOKEN, BodySecret, lift_from_body
from apivtab.wizard.draft import Draft, Format, Parameter
from apivtab.wizard.names import identifier, unused

MAX_SAMPLE_BYTES = 64 << 20


def start_draft(source: str, name: str | None, given: Mapping[str, str]) -> tuple[Draft, dict[str, str], bytes | None]:
    """The draft, the connection's options, and a sample file's content.

    Options that describe this one request (`Method`, `Body`, `Format`, paging settings, an input's value) move into
    the draft, so that they do not reach the profile's other tables.
    """
    source, sample = source.strip(), None
    name = name or _name_in(source)
    if re.match(r"https?://", source, re.IGNORECASE):
        draft, options = draft_from_address(source, name)
    else:
        path, sample = _read_sample(source)
        suffix = path.suffix.lower() if re.fullmatch(r"\.(?!rs[db]$|toml$)[a-z]+", path.suffix.lower()) else ".txt"
        draft, options = Draft(name=name, address=name + suffix), {}
    spelled = {key.lower(): key for key in (*options, *given)}
    merged = read_options(options) | read_options(given)
    inputs = {each.variable.lower(): each for each in draft.inputs}
    options = {}
    for key, value in merged.items():
        if key in inputs:
            inputs[key].example = read_options({key: value}, expand=True)[key]
        is_login = key == "user" and "authscheme" in merged
        if is_login or (key not in inputs and not _moved_into(draft, key, value)):
            options[spelled.get(key, key)] = value
    options |= _lift_from_body(draft, options)
    for each in draft.inputs:
        if each.place == "path" and not each.example and each.name not in ("page", "offset"):
            raise OptionError(f"the address has {{{each.name}}}. Give it a value to try: -o {each.variable}=VALUE.")
    return draft, options, sample


def query_to_try(draft: Draft) -> str:
    terms = [f"{_sql_name(name)} = '" + value.replace("'", "''") + "'" for name, value in draft.examples.items()]
    return f"SELECT * FROM {_sql_name(draft.name)}{' WHERE ' if terms else ''}{' AND '.join(terms)} LIMIT 10"


def _moved_into(draft: Draft, key: str, value: str) -> bool:
    if key == "format":
        formats: dict[str, Format] = {name: name for name in get_args(Format)}
        if value.strip().lower() not in formats:
            raise OptionError(f"Format is {value!r}. Set it to one of {', '.join(formats)}.")
        draft.format = formats[value.strip().lower()]
    elif key in ("method", "body"):
        setattr(draft, key, value)
    elif key == "contenttype":
        draft.content_type = value
    elif key in ROW_PATH_SETTINGS:
        draft.row_path = value
    elif key in PAGING_SETTINGS:
        draft.paging[key] = value
    else:
        return False
    return True


def _lift_from_body(draft: Draft, given: Mapping[str, str]) -> dict[str, str]:
    """A credential typed into the body, as a JSON member, an XML element or a form field, becomes an option."""
    lifted: dict[str, str] = {}
    taken = {name.lower() for name in given} | {each.variable.lower() for each in draft.parameters}

    def lift(secret: BodySecret) -> str:
        lifted[variable := unused(identifier(secret.name), taken)] = secret.value
        draft.parameters.append(Parameter(name=variable, place="body", kind="option", secret=True))
        return variable

    draft.body = lift_from_body(draft.body, lift)
    return lifted


def _name_in(source: str) -> str:
    steps = re.split(r"[/\\]", TOKEN.sub("{}", re.sub(r"^\w+://[^/?#]*|[?#].*", "", source)))
    names = [identifier(unquote(step).partition(".")[0]) for step in steps if "{" not in step and not step.isdecimal()]
    if not any(names):
        raise ProgrammingError("the address suggests no name for the table. Give one with --name.")
    return next(filter(None, reversed(names)))


def _read_sample(source: str) -> tuple[Path, bytes]:
    path = Path(os.path.expanduser(unquote(source[len("file://") :]) if source.startswith("file://") else source))
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SAMPLE_BYTES + 1)
    except OSError as error:
        # What was meant as an address may hold a key.
        shown = re.sub(r"\?.*|[^/]*@", "", source)
        raise OperationalError(
            f"cannot read the file {shown}: {error.strerror}. A web address starts with http:// or https://."
        ) from None
    if len(data) > MAX_SAMPLE_BYTES:
        raise OperationalError(f"{source} is larger than {MAX_SAMPLE_BYTES >> 20} MB, the limit. Use a shorter sample.")
    return path, data


def _sql_name(name: str) -> str:
    import apsw

    return name if identifier(name) == name and name.upper() not in apsw.keywords else quoted(name)

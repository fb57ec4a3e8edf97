"""Saves a table into a profile's folder. No secret reaches a file, and nothing is overwritten unasked."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from apivtab.errors import ProfileError, ProgrammingError
from apivtab.profile.manifest import MANIFEST
from apivtab.profile.options import Options, Source, environment_options, environment_prefix, read_options
from apivtab.profile.reserved import is_reserved, names_a_file
from apivtab.values.credential_names import sounds_secret
from apivtab.wizard.credentials import held_secret_message, is_private, secrets_in
from apivtab.wizard.draft import Draft
from apivtab.wizard.folders import Folder, manifest_of, table_path, write_file
from apivtab.wizard.manifests import with_options, with_secrets
from apivtab.wizard.rendering import render

# They are about one run, or would change the profile's other tables.
_NEVER_STORED = ("refdate", "uri", "method", "body", "contenttype", "format", "xpath", "jsonpath", "datamodel")


class Exists(ProgrammingError):
    """Saving would replace a file."""


class Saved(Struct):
    path: Path
    stored: list[str]  # The options now in profile.toml.
    withheld: dict[str, str]  # The options that no file may hold, each with the environment variable that gives it.
    kept: list[str]  # The options for which profile.toml keeps the other value that it had.


def refuse_existing(draft: Draft, folder: Folder, sample: bytes | None = None, *, overwrite: bool = False) -> None:
    """Raises what `save` would for the table's name, so that it can be known before any request."""
    path = table_path(folder, draft.name)
    copy = path.with_name(Path(draft.address).name) if sample is not None else None
    for taken in (path, copy if copy and not (copy.is_file() and copy.read_bytes() == sample) else None):
        if taken and os.path.lexists(taken) and not overwrite:
            raise Exists(f"{taken} exists already. Choose another name, or replace it with --force.")


def save(
    draft: Draft,
    folder: Folder,
    options: Mapping[str, str] | None = None,
    *,
    overwrite: bool = False,
    sample: bytes | None = None,
) -> Saved:
    """Writes `NAME.rsd`, making the folder if need be, and adds to `profile.toml` the options that are no secret.

    Only options that the draft or apivtab itself reads are stored. Raises `Exists` unless `overwrite` is set, and a
    ProfileError if the draft's own text holds the value of a secret option. A refusal writes nothing.
    `sample` is the content of the local file that the draft's address names, to be copied in.
    """
    path = table_path(folder, draft.name)
    refuse_existing(draft, folder, sample, overwrite=overwrite)
    if not draft.columns:
        raise ProfileError("a table needs at least one column.", path.name)
    own = [each for each in draft.parameters if each.kind == "option"]
    secret = [each.variable for each in own if each.secret or each.place == "header"]
    _refuse_secrets(draft, _known_options(path.parent, options or {}, secret))
    read = {each.variable.lower() for each in own} | set(re.findall(r"\{(\w+)", (draft.address + draft.body).lower()))
    read -= {each.variable.lower() for each in draft.inputs}
    wanted = {
        name: value for name, value in (options or {}).items() if name.lower() in read or is_reserved(name.lower())
    }
    saved = save_options(path.parent, wanted, secret=secret, overwrite=overwrite)
    if sample is not None:
        write_file(path.with_name(Path(draft.address).name), sample)
    write_file(path, render(draft).encode(errors="replace"))
    saved.path = path
    return saved


def save_options(
    folder: Folder, options: Mapping[str, str], *, secret: Iterable[str] = (), overwrite: bool = False
) -> Saved:
    """Adds options to `profile.toml`, keeping its comments. `secret` names further options that are secrets."""
    root, secret = Path(os.path.expanduser(folder)), list(secret)
    manifest, known = manifest_of(root), _known_options(root, options, secret)
    saved = Saved(root / MANIFEST, [], {}, [])
    for name, value in options.items():
        if not value or name.lower() in _NEVER_STORED:
            continue
        if is_private(name, value, known) or names_a_file(name.lower()) or "${" in value:
            saved.withheld[name] = environment_prefix(known.profile) + name.upper()
        elif manifest.options.get(name.lower(), value) != value and not overwrite:
            saved.kept.append(name)
        else:
            saved.stored.append(name)
    changed = {name: options[name] for name in saved.stored if manifest.options.get(name.lower()) != options[name]}
    unlisted = [name for name in secret if not sounds_secret(name) and name.lower() not in manifest.secrets]
    if changed or unlisted:
        write_file(saved.path, with_secrets(with_options(manifest.text, changed), unlisted).encode())
    return saved


def _known_options(folder: Path, options: Mapping[str, str], secret: list[str]) -> Options:
    manifest, name = manifest_of(folder), folder.resolve().name
    given = read_options({key: os.path.expandvars(value) if "${" in value else value for key, value in options.items()})
    layers = {Source.ENVIRONMENT: environment_options(name), Source.CALLER: given}
    return Options(name, str(folder), layers, secret_names=[*manifest.secrets, *secret], public_names=manifest.public)


def _refuse_secrets(draft: Draft, known: Options) -> None:
    sent = [draft.address, draft.body, *(each.prefix + each.value for each in draft.parameters)]
    for name in secrets_in(render(draft), sent, known):
        raise ProfileError(held_secret_message(name), f"{draft.name}.rsd")

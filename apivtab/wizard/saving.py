"""Saves a table into a profile's folder. No secret reaches a file, and nothing is overwritten unasked."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import parse_qsl

from msgspec import Struct

from apivtab.errors import OperationalError, ProfileError, ProgrammingError
from apivtab.profile.files import ProfileFiles
from apivtab.profile.manifest import MANIFEST, Manifest, read_manifest
from apivtab.profile.options import Options, Source, environment_options, environment_prefix, read_options
from apivtab.profile.reserved import is_reserved, names_a_file
from apivtab.values.credential_names import sounds_secret
from apivtab.wizard.addresses import is_credential
from apivtab.wizard.draft import Draft
from apivtab.wizard.manifests import with_options, with_secrets
from apivtab.wizard.rendering import render

Folder = str | os.PathLike[str]

# They are about one run, or would change the profile's other tables.
_NEVER_STORED = ("refdate", "uri", "method", "body", "contenttype", "format", "xpath", "jsonpath", "datamodel")
# A shorter secret may be an ordinary word, and so a column's name by chance.
_SHORTEST_DISTINCT_SECRET = 12


class Exists(ProgrammingError):
    """Saving would replace a file."""


class Saved(Struct):
    path: Path
    stored: list[str]  # The options now in profile.toml.
    withheld: dict[str, str]  # The options that no file may hold, each with the environment variable that gives it.
    kept: list[str]  # The options for which profile.toml keeps the other value that it had.


def table_path(folder: Folder, name: str) -> Path:
    """Where the table's file is, in whatever letter case, or will be. Refuses a name that cannot be a file's."""
    if not re.fullmatch(r"\w[\w -]{0,99}(?<! )", name) or name.lower().startswith("sqlite_"):
        raise ProgrammingError(f"{name!r} cannot name a table. Use letters, digits and _, as in order_lines.")
    root = Path(os.path.expanduser(folder))
    if root.exists() and not root.is_dir():
        raise ProgrammingError(f"{folder} is not a folder. Name the profile's folder, which need not exist yet.")
    present = root.iterdir() if root.is_dir() else ()
    return next((path for path in present if path.name.lower() == f"{name.lower()}.rsd"), root / f"{name}.rsd")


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
    manifest, known = _manifest(root), _known_options(root, options, secret)
    saved = Saved(root / MANIFEST, [], {}, [])
    for name, value in options.items():
        if not value or name.lower() in _NEVER_STORED:
            continue
        if _is_private(name, value, known):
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


def write_file(path: Path, data: bytes) -> None:
    """All or nothing. A link at `path` is replaced, never written through."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as aside:
            (new := Path(aside, "new")).write_bytes(data)
            if path.is_file():
                new.chmod(path.stat().st_mode)
            new.replace(path)
    except OSError as error:
        raise OperationalError(f"cannot write {path}: {error.strerror}.") from None


def _manifest(folder: Path) -> Manifest:
    return read_manifest(ProfileFiles(folder.name, folder.resolve(), [])) if folder.is_dir() else Manifest({}, [], [])


def _known_options(folder: Path, options: Mapping[str, str], secret: list[str]) -> Options:
    manifest, name = _manifest(folder), folder.resolve().name
    given = read_options({key: os.path.expandvars(value) if "${" in value else value for key, value in options.items()})
    layers = {Source.ENVIRONMENT: environment_options(name), Source.CALLER: given}
    return Options(name, str(folder), layers, secret_names=[*manifest.secrets, *secret], public_names=manifest.public)


def _is_private(name: str, value: str, known: Options) -> bool:
    pairs = parse_qsl(value if name.lower() == "customurlparams" else value.partition("?")[2])
    return (
        known.is_secret(name)
        or names_a_file(name.lower())
        or "${" in value
        or any(is_credential(*pair) for pair in pairs)
        or known.secrets.redact(value) != value
    )


def _refuse_secrets(draft: Draft, known: Options) -> None:
    typed = [draft.address, draft.body, *(each.prefix + each.value for each in draft.parameters)]
    rendered = render(draft)
    for name in filter(known.is_secret, known):
        value = known.get(name) or ""
        texts = [rendered] if len(value) >= _SHORTEST_DISTINCT_SECRET else typed
        alone = Options("", "", {Source.CALLER: {name: value}}, secret_names=[name]).secrets
        for text in texts:
            words = re.findall(r"[^\s/?&=\"'<>:,;]+", re.sub(r"\{\w+\}|//[^/]*", " ", text))
            if alone.found_in(text) and (text is rendered or value in words):
                raise ProfileError(
                    f"the file would hold the value of {name}, which is a secret. Write {{{name}}} in its place.",
                    f"{draft.name}.rsd",
                )

"""Loads a profile: its files, and its options from all their sources."""

from msgspec import Struct

from apivtab.errors import OptionError, ProfileError
from apivtab.profile.ceilings import Ceilings
from apivtab.profile.columns import build_endpoint
from apivtab.profile.description import Description, describe, table_name
from apivtab.profile.endpoint import PAGING_NAMES, Endpoint
from apivtab.profile.files import ProfileFiles, ProfileSource, find_profile
from apivtab.profile.manifest import Manifest, read_manifest
from apivtab.profile.options import GivenOptions, Options, Source, environment_options, environment_prefix, read_options
from apivtab.profile.sql_options import guard_sql_options
from apivtab.script.flows import authority_names
from apivtab.values.credential_names import sounds_secret
from apivtab.values.dates import parse_instant


class Profile(Struct, frozen=True):
    name: str
    files: ProfileFiles
    options: Options
    endpoints: dict[str, Endpoint]
    faults: dict[str, ProfileError]  # The tables whose files are broken.
    secret_options: frozenset[str]  # The secrets that its files read.


def load_profile(source: ProfileSource, given: GivenOptions = None, *, from_sql: bool = False) -> Profile:
    """Reads files only. Options `from_sql` are trusted less than a caller's."""
    files = find_profile(source)
    manifest = read_manifest(files)
    described: dict[str, Description] = {}
    faults: dict[str, ProfileError] = {}
    in_headers: set[str] = set()
    in_origins: set[str] = set()
    spellings: dict[str, str] = {}
    ceilings = Ceilings()
    for file in files.tables:
        name = table_name(file)
        try:
            if name.lower() in spellings:
                described.pop(name := spellings[name.lower()], None)
                raise ProfileError(f"another file also makes the table {name}. Rename one of them.", file)
            spellings[name.lower()] = name
            description = describe(file, files)
            usage = description.usage
            in_headers |= (
                usage.options_reaching("header:value", "customheaders", "user", "password")
                - PAGING_NAMES
                - (usage.declared - set(usage.options_read))
            )
            in_origins |= usage.authority_options()
            ceilings = ceilings.with_those_of(usage)
            described[name] = description
        except ProfileError as fault:
            faults[name] = fault if fault.file else ProfileError(str(fault), file)

    layers = {
        Source.PROFILE: manifest.options,
        Source.ENVIRONMENT: environment_options(files.name),
        Source.SQL if from_sql else Source.CALLER: read_options(given, expand=not from_sql),
    }
    secret_names = {*manifest.secrets, *in_headers}
    options = Options(
        files.name,
        str(files.location),
        layers,
        secret_names=secret_names,
        public_names=manifest.public,
        ceilings=ceilings,
    )
    _refuse_stored_secrets(manifest, options)
    _check_reference_date(options)
    fixed = frozenset(in_origins | authority_names(options.get("uri") or ""))
    written = [
        text for each in described.values() for name in ("uri", "data") for text in each.usage.literal_text(name)
    ]
    options.secrets.add_written_out("\n".join([options.get("uri") or "", options.get("body") or "", *written]))
    guard_sql_options(options, fixed)

    endpoints = {}
    for name, description in described.items():
        try:
            endpoints[name] = build_endpoint(description, options, fixed)
        except ProfileError as fault:
            faults[name] = fault if fault.file else ProfileError(str(fault), description.file)
    read = {name for e in endpoints.values() for name in (*e.usage.options_read, *(e.placeholders - e.usage.declared))}
    return Profile(files.name, files, options, endpoints, faults, frozenset(filter(options.is_secret, read)))


def _refuse_stored_secrets(manifest: Manifest, options: Options) -> None:
    for name, value in manifest.options.items():
        if value and options.is_secret(name) and (sounds_secret(name) or name in manifest.secrets):
            raise manifest.fault(
                name,
                f"{name} is a secret, and this file gets shared. Set {environment_prefix(options.profile)}"
                f'{name.upper()} instead or, if it is no secret, write public = ["{name}"] above [options].',
            )


def _check_reference_date(options: Options) -> None:
    if (text := options.get("refdate")) and parse_instant(text) is None:
        raise OptionError(f"option RefDate must be a date such as 2020-01-31, not {text!r}.")

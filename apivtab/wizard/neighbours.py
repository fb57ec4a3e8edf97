"""A profile's credentials go to all of its tables' hosts, so an import must not mix two APIs in one."""

import os
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from apivtab.errors import ProgrammingError
from apivtab.profile.loading import load_profile
from apivtab.profile.options import read_options
from apivtab.scan import Source
from apivtab.values.urls import origin_of
from apivtab.wizard.folders import Folder, root_of

_IDENTITY = ("authscheme", "apikeyname", "apikeyin", "oauthaccesstokenurl", "awsservice")
_ELSEWHERE = "Import into another folder"


class Neighbours(Struct):
    """The tables that a profile will keep beside the new ones. False if there are none."""

    folder: str
    tables: int = 0
    origins: frozenset[str] = frozenset()
    scheme: dict[str, str] = {}
    secrets: frozenset[str] = frozenset()  # The secret options that their files read.

    def __bool__(self) -> bool:
        return self.tables > 0

    def shares_scheme(self, options: Mapping[str, str]) -> bool:
        return self.scheme == _identity(options)

    def refuse_mixing(self, addresses: Iterable[str], options: Mapping[str, str], secrets: Iterable[str]) -> None:
        """The new tables' addresses, their profile-wide options, and the secret options that their files read."""
        if not self:
            return
        scheme, named = _identity(options), read_options(options).get("allowedorigins", "")
        allowed = {origin_of(each.strip()) for each in named.split(",")}
        origins = {origin for origin in map(origin_of, addresses) if origin}
        if scheme and self.scheme and scheme != self.scheme:
            raise ProgrammingError(
                f"the tables in {self.folder} sign in another way, and a profile has one AuthScheme. {_ELSEWHERE}."
            )
        is_shared = bool(self.secrets & {name.lower() for name in secrets})
        for gives, strangers, whose in (
            (self.scheme or is_shared, origins - self.origins, f"the credentials of {self.folder}"),
            (scheme and not self.scheme, self.origins - origins, "these credentials"),
        ):
            if gives and (stranger := min(strangers - allowed, default=None)):
                raise ProgrammingError(
                    f"{whose} would also be sent to {stranger}, since a profile's tables share them. "
                    f"{_ELSEWHERE} or, if that is meant, give -o AllowedOrigins={stranger}."
                )


def neighbours_in(folder: Folder, replaced: Collection[str]) -> Neighbours:
    root = root_of(folder)
    others = {path.stem.lower() for path in root.glob("*.[rR][sS][dD]")} - {name.lower() for name in replaced}
    if not others:
        return Neighbours(os.fspath(folder))
    # A table's origin is known only once its request can be made.
    source = Source(root, dict.fromkeys(load_profile(root).secret_options, "unknown"))
    source.close()
    options = source.profile.options
    scheme = _identity({name: options.get(name) or "" for name in _IDENTITY})
    return Neighbours(os.fspath(folder), len(others), source.origins(), scheme, source.profile.secret_options)


def _identity(options: Mapping[str, str]) -> dict[str, str]:
    folded = {name.lower(): value.strip().lower() for name, value in options.items()}
    if folded.get("authscheme", "") in ("", "none"):
        return {}
    return {name: folded[name] for name in _IDENTITY if folded.get(name, "") not in ("", "header")}

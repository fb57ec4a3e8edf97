"""A profile's folder, which need not exist yet."""

import os
import re
import tempfile
from pathlib import Path

from apivtab.errors import OperationalError, ProgrammingError
from apivtab.profile.files import ProfileFiles
from apivtab.profile.manifest import Manifest, read_manifest

Folder = str | os.PathLike[str]


def root_of(folder: Folder) -> Path:
    """Its last step is the profile's name."""
    return Path(os.path.expanduser(folder)).resolve()


def manifest_of(folder: Folder) -> Manifest:
    root = root_of(folder)
    return read_manifest(ProfileFiles(root.name, root, [])) if root.is_dir() else Manifest({}, [], [])


def table_path(folder: Folder, name: str) -> Path:
    """Where the table's file is, in whatever letter case, or will be. Refuses a name that cannot be a file's."""
    if not re.fullmatch(r"\w[\w -]{0,99}(?<! )", name) or name.lower().startswith("sqlite_"):
        raise ProgrammingError(f"{name!r} cannot name a table. Use letters, digits and _, as in order_lines.")
    root = Path(os.path.expanduser(folder))
    if root.exists() and not root.is_dir():
        raise ProgrammingError(f"{folder} is not a folder. Name the profile's folder, which need not exist yet.")
    present = root.iterdir() if root.is_dir() else ()
    return next((path for path in present if path.name.lower() == f"{name.lower()}.rsd"), root / f"{name}.rsd")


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

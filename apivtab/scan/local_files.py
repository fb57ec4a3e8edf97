"""A local file in place of an address, to try a profile offline."""

import os
from pathlib import Path
from urllib.parse import unquote

from apivtab.errors import DataError, OperationalError, ReplyError
from apivtab.http import Reply
from apivtab.profile.files import ProfileFiles
from apivtab.values.text import Origin


def read_local(path: str, origin: Origin, files: ProfileFiles, limit: int) -> Reply:
    """The profile may name its own files, the operator any file, and a statement none."""
    if origin > Origin.OPTION:
        raise DataError("an address given in SQL must start with http:// or https://; it cannot name a local file.")
    if path.lower().startswith("file://"):
        path = unquote(path[len("file://") :])
    body = files.read_bytes(path, limit) if origin < Origin.OPTION else _read(Path(os.path.expanduser(path)), limit)
    if body is None:
        where = " in the profile" if origin < Origin.OPTION else ""
        raise OperationalError(f"there is no file {path}{where}. A web address starts with http:// or https://.")
    return Reply(200, path, {}, body)


def _read(path: Path, limit: int) -> bytes | None:
    try:
        if not path.is_file():
            return None
        if path.stat().st_size > limit:
            raise ReplyError(f"{path} is larger than MaxResponseSize, {limit:,} bytes. Raise that option.")
        return path.read_bytes()
    except OSError as error:
        raise OperationalError(f"cannot read {path}: {error.strerror}.") from None

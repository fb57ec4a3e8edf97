"""Changes the text of a `profile.toml` in place, so that its comments and order survive."""

import contextlib
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence

import msgspec

from apivtab.errors import ProfileError
from apivtab.profile.manifest import MANIFEST
from apivtab.profile.options import read_options

_OPTIONS_TABLE = re.compile(r"(?im)^[ \t]*\[\s*options\s*\].*\n")


def with_options(text: str, options: Mapping[str, str]) -> str:
    for name, value in options.items():
        line = f"{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else _string(name)} = {_string(value)}\n"
        text += "\n" if text and not text.endswith("\n") else ""
        if not (table := _OPTIONS_TABLE.search(text)):
            text += ("\n" if text else "") + "[options]\n" + line
        elif old := _assignment(name).search(text, table.end()):
            text = text[: old.start()] + line + text[old.end() :]
        else:
            text += line
    return _checked(text, list(options))


def without_options(text: str, names: Collection[str]) -> str:
    """`names` are in lower case."""
    for name in names:
        for line in list(_assignment(name).finditer(text + "\n"))[-1:]:
            text = text[: line.start()] + text[line.end() :]
    with contextlib.suppress(tomllib.TOMLDecodeError):
        tables = {key.lower(): table for key, table in tomllib.loads(text).items()}
        if read_options(tables.get("options")).keys().isdisjoint(names):
            return text
    raise ProfileError(f"cannot remove {', '.join(sorted(names))} as this file is laid out. Do it by hand.", MANIFEST)


def with_secrets(text: str, names: Sequence[str]) -> str:
    if not names:
        return text
    listed = ", ".join(map(_string, names))
    if old := re.search(r"(?im)^[ \t]*secrets\s*=\s*\[(\s*\])?", text):
        start = old.start(1) if old[1] else old.end()
        return _checked(text[:start] + listed + ("" if old[1] else ", ") + text[start:], names)
    table = _OPTIONS_TABLE.search(text)
    start = table.start() if table else 0
    return _checked(f"{text[:start]}secrets = [{listed}]\n" + ("\n" if text[start:] else "") + text[start:], names)


def _assignment(name: str) -> re.Pattern[str]:
    return re.compile(rf"""(?im)^[ \t]*["']?{re.escape(name)}["']?[ \t]*=.*\n""")


def _string(text: str) -> str:
    return msgspec.json.encode(text).decode().replace("\x7f", "\\u007f")


def _checked(text: str, names: Sequence[str]) -> str:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise ProfileError(
            f"cannot add {', '.join(names)} as this file is laid out. Add it by hand.", MANIFEST
        ) from None
    return text

"""Recognising secrets, and keeping them out of any text that is shown or stored."""

import base64
import contextlib
import re
import threading
from functools import cached_property

MASK = "***"

# Masking a shorter value would garble every message and hide nothing.
_SHORTEST = 4
_SECRET_NAME = re.compile(r"key(?!word)|token|secret|passw(or)?d|pwd|credential|authorization|cookie", re.IGNORECASE)
_AFTER_SCHEME = re.compile(r"(?:basic|bearer|token)\s+(\S+)|[\w-]+ (?=\S{12})(\S+)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)([^/@:\s]*:)[^/@\s]+(?=@)")
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9_-]+")
_ESCAPABLE = re.compile(r"\s+|[^A-Za-z0-9_-]")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
# A shorter run of base64 turns up by chance.
_SHORTEST_BASE64 = 8


def sounds_secret(name: str) -> bool:
    """Whether the name of an option, header or parameter says that its value is a secret."""
    return _SECRET_NAME.search(name) is not None


class Secrets:
    """The secret values of one profile, in each spelling in which they may come back."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        # Longest first, so that a secret that holds another is masked whole.
        self._secrets: tuple[_Secret, ...] = ()
        self._lock = threading.Lock()

    def add(self, value: str) -> None:
        value = value.strip()
        if len(value) < _SHORTEST or value in self._values:
            return
        if prefixed := _AFTER_SCHEME.fullmatch(value):
            self.add(prefixed[1] or prefixed[2])
        spellings = [_Secret(text) for text in {value, *_in_base64(value)}]
        with self._lock:
            self._secrets = tuple(sorted((*self._secrets, *spellings), key=lambda each: -len(each.text)))
            self._values.add(value)

    def add_header(self, name: str, value: str) -> None:
        """Adds a header's value, and the parts of it that a server may quote on their own."""
        self.add(value)
        if name.lower() == "cookie":
            for cookie in value.split(";"):
                self.add(cookie.partition("=")[2])
        elif value[:6].lower() == "basic ":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(value[6:]).decode().partition(":")
                # With no password, or one like "X", the user name is an API key.
                self.add(password if len(password) >= _SHORTEST else user)

    def redact(self, text: str) -> str:
        """Masks every secret. Redact first and shorten afterwards, or half a secret survives."""
        for secret in self._secrets:
            if secret.clue in text:
                text = secret.pattern.sub(MASK, text)
        return _URL_PASSWORD.sub(rf"\1{MASK}", text)

    def found_in(self, text: str) -> bool:
        return any(secret.clue in text and secret.pattern.search(text) for secret in self._secrets)

    def __repr__(self) -> str:
        return f"<{len(self._values)} secrets>"


class _Secret:
    """Matches a text however its punctuation is escaped: no two encoders agree on which characters need it."""

    def __init__(self, text: str) -> None:
        self.text = text
        # Every spelling holds this, so the pattern need not be compiled until it turns up.
        self.clue: str = max(_NEVER_ESCAPED.findall(text), key=len, default="")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(_ESCAPABLE.sub(lambda found: _any_spelling(found[0]), self.text))


def _any_spelling(run: str) -> str:
    spellings = [spelling for character in set(run) for spelling in _escapes(character)]
    if run.isspace():
        # Messages are put on one line before they are masked.
        return rf"(?i:{'|'.join(spellings)}|\s|\+|%2B|\\[nrt]){{1,{len(run)}}}"
    return rf"(?i:{'|'.join(spellings)}|\\{{0,3}}{re.escape(run)})"


def _escapes(character: str) -> list[str]:
    """In a URL (any number of times), in JSON, and in HTML or XML."""
    units = character.encode("utf-16-be", "replace").hex(" ", 2).split()
    named = f"|{_ENTITIES[character]}" if character in _ENTITIES else ""
    return [
        "".join(f"%(?:25)*{byte:02x}" for byte in character.encode(errors="replace")),
        "".join(rf"\\{{1,2}}u{unit}" for unit in units),
        f"&(?:#0*{ord(character)}|#x0*{ord(character):x}{named});",
    ]


def _in_base64(value: str) -> set[str]:
    """On its own, and at each of the three offsets at which it may lie inside a longer text."""
    data = value.encode(errors="replace")
    spellings = {base64.b64encode(data).decode().rstrip("=")}
    for offset in range(3):
        inside = data[offset : offset + (len(data) - offset) // 3 * 3]
        if len(encoded := base64.b64encode(inside).decode()) >= _SHORTEST_BASE64:
            spellings.add(encoded)
    return spellings | {text.replace("+", "-").replace("/", "_") for text in spellings}

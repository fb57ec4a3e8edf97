"""Recognising secrets, and keeping them out of any text that is shown or stored."""

import base64
import contextlib
import json
import re
import threading
from html import escape
from urllib.parse import quote, quote_plus

MASK = "***"

# Masking a shorter value would garble every message and hide nothing.
_SHORTEST = 4
_SECRET_NAME = re.compile(r"key(?!word)|token|secret|passw(or)?d|pwd|credential|authorization|cookie", re.IGNORECASE)
_AFTER_SCHEME = re.compile(r"(?:basic|bearer|token)\s+(\S+)|[\w-]+ (?=\S{12})(\S+)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)([^/@:\s]*:)[^/@\s]+(?=@)")


def sounds_secret(name: str) -> bool:
    """Whether the name of an option, header or parameter says that its value is a secret."""
    return _SECRET_NAME.search(name) is not None


class Secrets:
    """The secret values of one profile, in each spelling in which they may come back."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._spellings: tuple[str, ...] = ()
        self._lock = threading.Lock()

    def add(self, value: str) -> None:
        value = value.strip()
        if len(value) < _SHORTEST or value in self._values:
            return
        if prefixed := _AFTER_SCHEME.fullmatch(value):
            self.add(prefixed[1] or prefixed[2])
        with self._lock:
            self._spellings = tuple(sorted({*self._spellings, *_spellings(value)}, key=len, reverse=True))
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
                # With no password, or a token one, the user name is an API key.
                self.add(password if len(password) >= _SHORTEST else user)

    def redact(self, text: str) -> str:
        """Masks every secret. Redact first and shorten afterwards, or half a secret survives."""
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return _URL_PASSWORD.sub(rf"\1{MASK}", text)

    def found_in(self, text: str) -> bool:
        return any(spelling in text for spelling in self._spellings)

    def __repr__(self) -> str:
        return f"<{len(self._values)} secrets>"


def _spellings(value: str) -> set[str]:
    data = value.encode(errors="replace")
    in_json = json.dumps(value)[1:-1]
    in_urls = {quote(data, safe=""), quote(data), quote_plus(data)}
    return {
        value,
        in_json,
        in_json.replace("/", "\\/"),
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        escape(value),
        escape(value, quote=False),
        base64.b64encode(data).decode().rstrip("="),
        base64.urlsafe_b64encode(data).decode().rstrip("="),
        *in_urls,
        *(quote(text, safe="") for text in in_urls),
        *(re.sub(r"%[0-9A-F]{2}", lambda code: code[0].lower(), text) for text in in_urls),
    }

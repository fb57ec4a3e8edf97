"""Failures of a request, in words that hold no secret."""

import re
from http import HTTPStatus
from types import TracebackType

from apivtab.documents import server_message
from apivtab.errors import ApiError, Error
from apivtab.http.messages import Reply
from apivtab.values.secrets import Secrets

_LONGEST_QUOTE = 300
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class PassingFault(Exception):
    """A request failed in a way that another try may mend. `error` is what to report if none does."""

    def __init__(self, error: ApiError) -> None:
        super().__init__()
        self.error = error


class Redacting:
    """Errors that leave this block are masked, and lose their chain, where libraries keep raw addresses and bodies."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, Error):
            error.args = (self._secrets.redact(str(error)),)
            error.__cause__ = error.__context__ = None


def quoted(text: str, secrets: Secrets) -> str:
    """A server's text or an address, fit for a message: masked, on one line and short."""
    text = " ".join(secrets.redact(text).split())
    if len(text) > _LONGEST_QUOTE:
        text = text[:_LONGEST_QUOTE] + "..."
    return "".join(character if character.isprintable() else "?" for character in text)


def refusal(reply: Reply, secrets: Secrets) -> str:
    """`HTTP 400 Bad Request from ADDRESS: the server's own message.`"""
    status = f"HTTP {reply.status} {_PHRASES.get(reply.status, '')}".rstrip()
    # RFC 6750 puts the reason for refusing a token in this header, and many servers give no other.
    reasons = re.findall(r'\berror(?:_description)?="([^"]*)"', reply.headers.get("www-authenticate", ""))
    said = quoted(server_message(reply.body) or ": ".join(reasons), secrets)
    text = f"{status} from {quoted(reply.url, secrets)}" + (f": {said}" if said else "")
    return text if text.endswith((".", "!", "?")) else f"{text}."

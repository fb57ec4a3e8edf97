"""What a name says about its value: whether that is a credential. Patterns are compiled on first use."""

import re
from functools import lru_cache

_ONLY_LOOKS_SECRET = r"(?<![a-z])(?:monkey|donkey|turkey|hockey|jockey|whiskey|secretar|tokeniz)|key(?:word|board|note)"
_SECRET = r"key|token|secret|pass(?:wo?r?d|phrase|code)|pwd|credential|authorization|cookie"
_SECRET_HEADER = r"auth(?!or)|session|jwt|signature|[cx]srf"
_PLAIN_HEADER = r"accept(?:-\w+)?|content-type|user-agent|cache-control|prefer|x-requested-with|.*version"
_NAMES_A_PLACE = ("host", "origin", "referer")
_PAGING = r"next|page|paginat|cursor|continu|skip|sync|scroll"
_CREDENTIAL_FIELD = (
    r".*(?:token|secret|pass(?:wo?r?d|phrase|code)|pwd|jwt|signature|session(?:id)?)(?:value|string)?"
    r"|.*(?:api|access|auth|app|private|client|subscription|licen[cs]e|secret|session)key"
    r"|appid|auth|authorization|bearer|sig|pass"
)
_OPAQUE = r"(?=.*\d)(?=.*[A-Za-z])[^\s/]{6,}|\S{16,}"
_DESCRIPTIVE_FIELD = (
    r".*(?:type|expir|lifetime|ttl|url|uri$|endpoint|host|domain|server|instance|region|name$|scope|count$|total).*"
    r"|.*(?:error|message|msg|reason|detail|description|status).*|success|ok|version|(?!sid$|.*(?:sess|token)).*id"
)


def sounds_secret(name: str) -> bool:
    """The wide test, for options: the user can undo it by listing a name as public."""
    return re.search(_SECRET, re.sub(_ONLY_LOOKS_SECRET, "", name.lower())) is not None


@lru_cache
def is_secret_header(name: str) -> bool:
    return sounds_secret(name) or re.search(_SECRET_HEADER, name.lower()) is not None


def is_plain_header(name: str) -> bool:
    """Whether a header only says what kind of reply is wanted."""
    return re.fullmatch(_PLAIN_HEADER, name.lower()) is not None


def may_hide_a_secret(header: str) -> bool:
    """Masking the others, "application/json" or the API's own host, would hide causes and protect nothing."""
    return not is_plain_header(header) and header.lower() not in _NAMES_A_PLACE


@lru_cache
def is_credential_field(name: str) -> bool:
    """The narrow test, for parameters and for members of a body or reply: sort_key and next_token are data."""
    letters = _letters(name)
    return re.fullmatch(_CREDENTIAL_FIELD, letters) is not None and not re.search(_PAGING, letters)


def holds_credential(name: str, value: str, *, in_query: bool = True) -> bool:
    """Under a name such as user_key, or key in a body, it is the value that tells a credential from data."""
    if is_credential_field(name) or (in_query and name.lower() == "key"):
        return True
    is_vague = sounds_secret(name) and not re.search(_PAGING, name.lower())
    return is_vague and looks_opaque(value)


def looks_opaque(value: str) -> bool:
    return re.fullmatch(_OPAQUE, value) is not None


@lru_cache
def is_descriptive_field(name: str) -> bool:
    """Whether a member of a login's reply tells about the token or the account, and so is not the token itself."""
    return re.fullmatch(_DESCRIPTIVE_FIELD, _letters(name)) is not None


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())

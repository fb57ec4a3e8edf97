"""Recognises the credentials in a request, and the AuthScheme that sends them."""

import base64
import contextlib
import re

from apivtab.errors import NotSupportedError
from apivtab.wizard.addresses import is_credential
from apivtab.wizard.importers.curl.arguments import Call
from apivtab.wizard.importers.curl.shell import VARIABLE
from apivtab.wizard.importers.curl.variables import Variables

# Tokens that say what they are: JWTs, and those of Stripe, OpenAI, GitHub, GitLab, Slack, Google and Telegram.
TOKEN = re.compile(
    r"(?<![\w-])(?:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|[rs]k_(?:live|test)_\w{8,}|sk-[\w-]{20,}|gh[opsur]_\w{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[a-z]-[\w-]{10,}|AIza[\w-]{30,})|(?<=/bot)\d{6,}:[\w-]{30,}",
    re.ASCII,
)
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=~-]{20,}", re.ASCII)
_SECRET_HEADER = re.compile(r"auth(?!or(?:ity)?\b)|session|[cx]srf|jwt|signature|pass(?!ive)", re.IGNORECASE)
_WITH_SCHEME = re.compile(r"([A-Za-z][A-Za-z-]{1,23}) +(\S.*)", re.DOTALL)


def is_secret_value(name: str, value: str) -> bool:
    """Of a query parameter, or of a field of the body."""
    names = [name, *re.findall(r"\[(\w+)\]$", name), *VARIABLE.findall(value)]
    return bool(value) and (any(is_credential(each, value) for each in names) or bool(TOKEN.fullmatch(value)))


def is_secret_header(name: str, value: str) -> bool:
    """APIs name their headers as they like, so a value that looks random counts too."""
    is_odd = "\0" in value or TOKEN.search(value) or _OPAQUE.fullmatch(value) or value.lower().startswith("bearer ")
    return bool(is_odd or _SECRET_HEADER.search(name)) or is_credential(name, value)


def split_scheme(name: str, value: str) -> tuple[str, str]:
    """`Token abc` is `Token ` and `abc`."""
    found = _WITH_SCHEME.fullmatch(value)
    has_scheme = found and (name.lower().endswith("authorization") or found[1].lower() in ("bearer", "token"))
    return (f"{found[1]} ", found[2]) if found and has_scheme else ("", value)


def login_options(call: Call, variables: Variables) -> dict[str, str]:
    """From `-u`, or from a Basic header."""
    login = variables.marked(call.login) if call.login is not None else _basic_login(call)
    if login is None:
        return {}
    # $CREDENTIALS may hold both halves.
    user, _, password = (login if ":" in login else variables.expanded(login, "User")).partition(":")
    if call.aws is None:
        scheme = {"AuthScheme": "Digest" if call.digest else "Basic"}
        names = ("User", "Password")
    else:
        region, service = [*variables.expanded(call.aws).split(":")[2:], "", ""][:2]
        if not service:
            raise NotSupportedError("write --aws-sigv4 in full, as aws:amz:REGION:SERVICE.")
        scheme = {"AuthScheme": "AwsSigV4", "AwsRegion": region, "AwsService": service}
        names = ("AwsAccessKey", "AwsSecretKey")
    return scheme | {name: variables.expanded(text, name) for name, text in zip(names, (user, password), strict=True)}


def _basic_login(call: Call) -> str | None:
    for name, value in call.headers:
        prefix, encoded = split_scheme(name, value)
        if (name.lower(), prefix.lower()) == ("authorization", "basic "):
            with contextlib.suppress(ValueError):
                login = base64.b64decode(encoded, validate=True).decode()
                return login if ":" in login and login.isprintable() else None
    return None

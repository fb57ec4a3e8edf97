"""Recognises the credentials in a request, and the AuthScheme that sends them."""

import base64
import contextlib

from apivtab.errors import NotSupportedError
from apivtab.wizard.credentials import is_credential, is_secret_value, split_scheme
from apivtab.wizard.importers.curl.arguments import Call
from apivtab.wizard.importers.curl.shell import VARIABLE
from apivtab.wizard.importers.curl.variables import Variables


def is_secret_or_variable(name: str, value: str) -> bool:
    """`?k=$API_TOKEN` is a secret by its variable's name."""
    return is_secret_value(name, value) or any(is_credential(each, value) for each in VARIABLE.findall(value))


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

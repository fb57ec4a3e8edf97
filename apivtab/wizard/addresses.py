"""Starts a draft from an address as a user would paste it. Credentials in it become options."""

import re
from urllib.parse import unquote, unquote_plus

from apivtab.errors import ProgrammingError
from apivtab.wizard.credentials import TOKEN, is_credential, is_secret_value
from apivtab.wizard.draft import Draft, Parameter
from apivtab.wizard.names import unused

_ADDRESS = re.compile(r"(https?://)(?:([^/?#]*)@)?([^/?#]+[^?#]*)(?:\?([^#]*))?(?:#.*)?", re.IGNORECASE | re.DOTALL)
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def draft_from_address(address: str, name: str) -> tuple[Draft, dict[str, str]]:
    """A draft with no columns yet, and the options that were lifted out of the address.

    Each query parameter becomes an input whose default is its value, and each `{name}` an input that a query gives.
    """
    parts = _ADDRESS.fullmatch(address.strip())
    if parts is None:
        raise ProgrammingError("an address starts with http:// or https://, and names a host.")
    scheme, login, path, query = parts.groups("")
    options: dict[str, str] = {}

    def lift(token: re.Match[str]) -> str:
        options[option := unused("path_token", set(options))] = token[0]
        return f"{{{option}}}"

    host, slash, steps = re.sub(r"(?i)%7B([\w.-]+)%7D", r"{\1}", path).partition("/")
    draft = Draft(name=name, address=scheme + host + TOKEN.sub(lift, slash + steps))
    if login:
        user, _, password = login.partition(":")
        options |= {"AuthScheme": "Basic", "User": unquote(user), "Password": unquote(password)}
    pairs = [pair for pair in query.split("&") if pair]
    # A flag with no value, and text with a placeholder inside it, are no parameter of their own.
    verbatim = [pair for pair in pairs if "=" not in pair or _is_template(pair.partition("=")[2])]
    draft.address += f"?{'&'.join(verbatim)}" if verbatim else ""
    host_end = len(scheme) + len(host)
    for found in _PLACEHOLDER.finditer(draft.address):
        if not _is_date(found[1]) and all(each.name != found[1] for each in draft.parameters):
            is_option = found.start() < host_end or is_credential(found[1])
            draft.parameters.append(Parameter(name=found[1], place="path", kind="option" if is_option else "input"))
    taken = {each.variable.lower() for each in draft.parameters}
    for pair in (pair for pair in pairs if pair not in verbatim):
        key, value = map(unquote_plus, pair.split("=", 1))
        parameter = _query_parameter(key, value)
        if not parameter.alias and (variable := unused(parameter.variable, taken)) != parameter.variable:
            parameter.alias = variable
        if parameter.kind == "option" and not _PLACEHOLDER.fullmatch(value):
            options[parameter.variable] = value
        draft.parameters.append(parameter)
    return draft, options


def _query_parameter(name: str, value: str) -> Parameter:
    named = re.fullmatch(r"\{([\w.-]+|refdate:[^{}]+)\}", value, re.IGNORECASE)
    if named and _is_date(named[1]):
        return Parameter(name=name, kind="refdate", value=named[1].partition(":")[2])
    alias = named[1] if named else ""
    if is_credential(name, value) or is_credential(alias) or is_secret_value(name, value):
        return Parameter(name=name, kind="option", alias=alias, secret=True)
    return Parameter(name=name, alias=alias, value="" if named else value)


def _is_date(placeholder: str) -> bool:
    return placeholder.lower().partition(":")[0] == "refdate"


def _is_template(value: str) -> bool:
    return bool(re.search(r"\{[^\W\d][\w.-]*\}", value)) and not re.fullmatch(r"\{[\w.-]+\}", value)

"""The OAuth ops, as far as they make sense while a table is read: a token call that needs no browser."""

from collections.abc import Callable, Mapping

from apivtab.errors import MissingInput, ProfileError
from apivtab.script.names import CONNECTION
from apivtab.values.text import Text, literal, plain, unset

# Under AuthScheme=OAuth the connection signs each request, and a script never sees the token.
HELD_TOKEN = f"{CONNECTION}.oauthaccesstoken"
TOKEN_OPTIONS = ("oauthaccesstokenurl", "oauthclientid", "oauthclientsecret")
TOKEN_FIELDS = {"oauthaccesstoken": "access_token", "oauthrefreshtoken": "refresh_token", "expiresin": "expires_in"}

_GRANTS = {"client": "client_credentials", "password": "password"}
_FORM = {"client_id": "oauthclientid", "client_secret": "oauthclientsecret", "scope": "scope"}


def token_request(given: Mapping[str, Text], option: Callable[[str], Text | None]) -> dict[str, Text]:
    """The settings of the JSON call that gets the token."""

    def setting(*names: str) -> Text:
        found = (value for source in (given.get, option) for name in names if plain(value := source(name) or ()))
        return next(found, unset(f"{CONNECTION}.{names[0]}"))

    grant = plain(setting("oauthgranttype", "granttype")).strip().lower() or "code"
    if grant not in _GRANTS:
        raise ProfileError(
            f"a script can get an OAuth token with GrantType CLIENT or PASSWORD. For {grant.upper()}, set "
            "AuthScheme=OAuth and its options on the connection, and run `apivtab login`."
        )
    address = setting("oauthaccesstokenurl", "accesstokenurl")
    if not plain(address):
        raise MissingInput(f"{address[0].name} has no value.", address[0].name)
    form = {"grant_type": literal(_GRANTS[grant]), **{field: setting(name) for field, name in _FORM.items()}}
    if grant == "password":
        form |= {"username": setting("user"), "password": setting("password")}
    request = {"uri": address, "method": literal("POST"), "jsonpath": literal("$"), "enablepaging": literal("false")}
    for slot, (field, value) in enumerate(form.items(), 2):
        request |= {f"paramname#{slot}": literal(field), f"paramvalue#{slot}": value}
    return request

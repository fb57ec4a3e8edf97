"""A call's request as its script and the options spell it, with its `{name}`s still to be filled."""

import base64
from collections.abc import Callable, Mapping

from apivtab.errors import MissingInput, ProfileError
from apivtab.profile import Endpoint
from apivtab.profile.settings import SETTINGS
from apivtab.scan.binding import Binding
from apivtab.script.host import Call
from apivtab.script.items import slots
from apivtab.script.names import CONNECTION, INPUT
from apivtab.script.oauth import HELD_TOKEN
from apivtab.script.placeholders import fill, find_placeholders
from apivtab.values.credential_names import is_credential_field, looks_opaque, sounds_secret
from apivtab.values.secrets import Secrets
from apivtab.values.text import Form, Origin, Piece, Text, first_unset, is_unset, plain, unset, with_holes

Named = list[tuple[str, Text]]


class Template:
    def __init__(
        self, call: Call, endpoint: Endpoint, binding: Binding, option: Callable[[str], Text | None], secrets: Secrets
    ) -> None:
        self._call = call
        self._endpoint = endpoint
        self._binding = binding
        self._option = option
        self._secrets = secrets
        self.uri_option = None if self._setting("uri") else option("uri")
        self.uri = self._setting("uri") or _as_template(self.uri_option)
        if not self.uri:
            raise MissingInput("there is no address.", self._lacking_for_address())
        self.body = self._setting("data") or _as_template(self._fallback("body"))
        self.method = (plain(self._setting("method") or self._fallback("method") or ()).strip() or "GET").upper()
        self.states_content_type = bool(self._setting("contenttype"))
        self.content_type = plain(self._setting("contenttype") or self._fallback("contenttype") or ()).strip()
        self.parameters = self._paired("paramname", "paramvalue")
        self.headers = [
            pair for pair in self._paired("header:name", "header:value") if not self._is_left_to_scheme(*pair)
        ]
        self.headers += self._login()
        for text in self.texts:
            self._check_names(text)

    @property
    def texts(self) -> list[Text]:
        return [self.uri, self.body, *(value for _, value in (*self.headers, *self.parameters))]

    def is_given(self, name: str) -> bool:
        """Whether the script or WHERE speaks for a name, so that paging does not."""
        parameter = self._endpoint.parameters.get(name)
        return bool(parameter and parameter.as_input) or self._variable(name) is not None

    def filled(self, text: Text, paging: Mapping[str, Text], *, in_body: bool = False) -> Text:
        def value_of(name: str) -> Text:
            if (variable := self._variable(name)) is None:
                return self._outside(name, paging)
            return fill(variable, lambda inner: self._outside(inner, paging))

        text = fill(text, value_of, self._endpoint.known_names if in_body else None)
        for piece in text:
            if (piece.secret and piece.name != "user") or _is_key_from_sql(piece):
                self._secrets.add_sent(piece.text)
        return text

    def _variable(self, name: str) -> Text | None:
        value = self._call.variables.get(name)
        # An input may well be named `method` or `format`, beside the setting.
        if value is None or is_unset(value) or (name in SETTINGS and name in self._endpoint.parameters):
            return None
        return None if any(each.name == name for each in find_placeholders(with_holes(value))) else value

    def _outside(self, name: str, paging: Mapping[str, Text]) -> Text:
        value = self._binding.inputs.get(name) or paging.get(name)
        parameter = self._endpoint.parameters.get(name)
        # An input named like a secret option takes that option, which is never shown as its value.
        is_closed = name in self._endpoint.usage.inputs and sounds_secret(name)
        if value is None and (parameter is None or parameter.as_option or is_closed):
            value = self._option(name)
        if value is None and is_unset(variable := self._call.variables.get(name, ())):
            return variable
        return value or unset(f"{INPUT if parameter else CONNECTION}.{name}")

    def _setting(self, name: str) -> Text:
        value = self._call.settings.get(name, ())
        return () if not value or is_unset(value) or not (plain(value).strip() or first_unset(value)) else value

    def _fallback(self, name: str) -> Text | None:
        """An option that stands in for a setting, unless the script has its own use for it."""
        return self._option(name) if self._call.filtered and name not in self._endpoint.usage.options_read else None

    def _lacking_for_address(self) -> str:
        if absent := first_unset(self._call.settings.get("uri", ())):
            return absent.name
        if "uri" not in self._endpoint.usage.assigned:
            return f"{CONNECTION}.uri"
        if len(self._call.missing) == 1:
            return self._call.missing[0]
        names = " or ".join(sorted(name.partition(".")[2] for name in self._call.missing))
        raise ProfileError(
            f"the script set no URI for this call. {f'Give {names} in WHERE.' if names else 'Set it before the call.'}"
        )

    def _paired(self, names_stem: str, values_stem: str) -> Named:
        names, values = slots(self._call.settings, names_stem), slots(self._call.settings, values_stem)
        if alone := values.keys() - names.keys():
            raise ProfileError(f"{values_stem}#{min(alone)} has no {names_stem} of the same number.")
        pairs = ((plain(name).strip(), values[slot]) for slot, name in names.items() if slot in values)
        return [pair for pair in pairs if pair[0]]

    def _is_left_to_scheme(self, name: str, value: Text) -> bool:
        """`Bearer [_connection.OAuthAccessToken]` says what the connection's own OAuth does anyway."""
        absent = first_unset(value)
        is_held = absent is not None and absent.name == HELD_TOKEN and name.lower() == "authorization"
        return is_held and plain(self._option("authscheme") or ()).strip().lower() == "oauth"

    def _login(self) -> Named:
        user, password = self._setting("user"), self._setting("password")
        scheme = plain(self._setting("authscheme")).strip().lower() or ("basic" if user and password else "none")
        if scheme == "none" or (
            scheme == plain(self._option("authscheme") or ()).strip().lower() and not (user and scheme == "basic")
        ):
            return []
        if scheme != "basic":
            raise ProfileError(
                f"a script can set AuthScheme to Basic, with User and Password. Give {scheme} as a connection option."
            )
        user, password = (
            self.filled(self._setting(name), {}) or self._option(name) or self._call.settings.get(name, ())
            for name in ("user", "password")
        )
        absent = first_unset(user + password)
        if absent or not plain(user + password):
            name = absent.name if absent else f"{CONNECTION}.user"
            raise MissingInput(f"{name} has no value.", name)
        self._secrets.add(plain(password))
        credentials = base64.b64encode(f"{plain(user)}:{plain(password)}".encode(errors="replace")).decode()
        return [("Authorization", (Piece("Basic "), Piece(credentials, Origin.OPTION, "password", secret=True)))]

    def _check_names(self, text: Text) -> None:
        """Only an optional name may be left out of a request. A typing error or a reply's missing field may not."""
        usage = self._endpoint.usage
        for name in (piece.name for piece in text if piece.origin is Origin.UNSET and piece.form is not Form.LINK):
            attr = name.rpartition(".")[2]
            from_reply = attr in usage.mapped or (attr in usage.columns and attr not in usage.inputs_read)
            is_field = from_reply and attr not in usage.assigned and not name.startswith((INPUT, CONNECTION))
            if is_field or name in usage.unknown:
                raise MissingInput(f"{name} has no value.", name)


def _is_key_from_sql(piece: Piece) -> bool:
    """Many files take their key as an input: WHERE api_key = '...'."""
    is_from_sql = piece.origin is Origin.DATA and not piece.replied
    return is_from_sql and is_credential_field(piece.name.rpartition(".")[2]) and looks_opaque(piece.text)


def _as_template(option: Text | None) -> Text:
    """The `URI` and `Body` options stand where the file's text would, so they may hold placeholders."""
    return tuple(Piece(piece.text) if piece.origin < Origin.DATA else piece for piece in option or ())

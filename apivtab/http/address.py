"""An address in the parts that go on the wire."""

import base64
import re
from functools import lru_cache
from urllib.parse import quote, unquote

import msgspec

from apivtab.errors import ApiError
from apivtab.values.urls import origin_of

_PARTS = re.compile(r"([^:/?#]+://)(?:([^\\/?#]*)@)?([^\\/?#]*)([^#]*)")
_UNSENDABLE = re.compile(r"""[^-A-Za-z0-9._~!$&'()*+,;=:@/?\[\]%]+|%(?![0-9A-Fa-f]{2})""")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_origin_of = lru_cache(maxsize=64)(origin_of)


class Address(msgspec.Struct, frozen=True):
    origin: str
    target: str
    userinfo: str | None

    @classmethod
    def of(cls, url: str) -> "Address":
        # The socket's host is cut from the origin, so an odd URL cannot be checked one way and sent another.
        parts = _PARTS.match(url)
        origin = _origin_of(parts[1] + parts[3]) if parts else None
        if origin is None or parts is None:
            raise ApiError(f"{url!r} is not an http or https address.")
        target = _UNSENDABLE.sub(lambda text: quote(text[0], safe="", errors="replace"), parts[4])
        return cls(origin, target if target.startswith("/") else f"/{target}", parts[2] or None)

    @property
    def secure(self) -> bool:
        return self.origin.startswith("https:")

    @property
    def host(self) -> str:
        return self.host_and_port.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.origin.rpartition(":")[2])

    @property
    def host_and_port(self) -> str:
        return self.origin.partition("://")[2]

    @property
    def authority(self) -> str:
        """The Host header."""
        scheme, _, authority = self.origin.partition("://")
        return authority.removesuffix(_DEFAULT_PORTS[scheme])

    @property
    def url(self) -> str:
        """The address as the server will see it."""
        return f"{self.origin.partition('://')[0]}://{self.authority}{self.target}"

    @property
    def login(self) -> tuple[str, str] | None:
        if self.userinfo is None:
            return None
        user, _, password = self.userinfo.partition(":")
        return unquote(user), unquote(password)

    def __repr__(self) -> str:
        return f"<address at {self.origin}>"


def basic_credentials(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()

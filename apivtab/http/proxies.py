"""Which proxy, if any, leads to an origin."""

import os

import msgspec

from apivtab.errors import OptionError
from apivtab.http.address import Address, basic_credentials
from apivtab.http.messages import Pairs
from apivtab.profile.options import Options
from apivtab.values.urls import origin_of

_VARIABLES = [name for scheme in ("http", "https", "all") for name in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY")]


class Proxy(msgspec.Struct, frozen=True):
    address: Address
    headers: Pairs

    def __repr__(self) -> str:
        return f"<proxy at {self.address.origin}>"


class Proxies:
    def __init__(self, options: Options) -> None:
        self._options = options
        url, port = options.get("Proxy") or options.get("ProxyServer"), options.get("ProxyPort")
        self._direct = url is not None and url.strip().lower() == "none"
        self._given = None
        if url and not self._direct:
            self._given = self._proxy(f"{url.rstrip('/')}:{port}" if port else url, "option Proxy")
        self._by_origin: dict[str, Proxy | None] = {}

    def to(self, origin: str) -> Proxy | None:
        if self._given or self._direct:
            return self._given
        if origin not in self._by_origin:
            self._by_origin[origin] = self._from_environment(origin)
        return self._by_origin[origin]

    def _from_environment(self, origin: str) -> Proxy | None:
        if not any(map(os.environ.get, _VARIABLES)):
            return None
        from requests.utils import get_environ_proxies, select_proxy

        url = select_proxy(origin, get_environ_proxies(origin))
        return self._proxy(url, "the environment's proxy") if url else None

    def _proxy(self, url: str, source: str) -> Proxy:
        url = url.strip() if "://" in url else f"http://{url.strip()}"
        if origin_of(url) is None:
            # The text is not quoted back: it may hold a password.
            raise OptionError(f"{source} must be an http or https address, such as http://proxy.example.com:3128.")
        address = Address.of(url)
        user = self._options.get("ProxyUser")
        login = (user, self._options.get("ProxyPassword") or "") if user else address.login
        if login is None:
            return Proxy(address, ())
        header = ("Proxy-Authorization", basic_credentials(*login))
        self._options.secrets.add_header(*header)
        return Proxy(address, (header,))

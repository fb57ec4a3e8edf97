"""Cookies, kept apart by origin: a browser's rules would share them among the ports and subdomains of a host."""

from typing import TYPE_CHECKING

from urllib3 import BaseHTTPResponse

from apivtab.http.address import Address
from apivtab.values.secrets import Secrets

if TYPE_CHECKING:
    from http.cookiejar import CookieJar

_SHORTEST_SESSION = 12


class Cookies:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._jars: dict[str, CookieJar] = {}

    def keep(self, address: Address, response: BaseHTTPResponse) -> None:
        import urllib.request
        from http.cookiejar import CookieJar

        jar = self._jars.setdefault(address.origin, CookieJar())
        jar.extract_cookies(response, urllib.request.Request(address.url))  # type: ignore[arg-type]
        for cookie in response.headers.getlist("set-cookie"):
            if len(value := cookie.partition(";")[0].partition("=")[2]) >= _SHORTEST_SESSION:
                self._secrets.add_sent(value)

    def header(self, address: Address) -> str | None:
        jar = self._jars.get(address.origin)
        if jar is None:
            return None
        import urllib.request

        request = urllib.request.Request(address.url)
        jar.add_cookie_header(request)
        return request.get_header("Cookie")

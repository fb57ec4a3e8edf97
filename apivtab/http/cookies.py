"""Cookies, kept apart by origin: a browser's rules would share them among the ports and subdomains of a host."""

from typing import TYPE_CHECKING

from urllib3 import BaseHTTPResponse

from apivtab.http.address import Address

if TYPE_CHECKING:
    from http.cookiejar import CookieJar


class Cookies:
    def __init__(self) -> None:
        self._jars: dict[str, CookieJar] = {}

    def keep(self, address: Address, response: BaseHTTPResponse) -> None:
        import urllib.request
        from http.cookiejar import CookieJar

        jar = self._jars.setdefault(address.origin, CookieJar())
        jar.extract_cookies(response, urllib.request.Request(address.url))  # type: ignore[arg-type]

    def header(self, address: Address) -> str | None:
        jar = self._jars.get(address.origin)
        if jar is None:
            return None
        import urllib.request

        request = urllib.request.Request(address.url)
        jar.add_cookie_header(request)
        return request.get_header("Cookie")

"""One request and its reply, over urllib3's pools of kept-alive connections.

This is the layer under a requests Session. A Session costs several times the CPU for each request, respells addresses
and reads .netrc.
"""

import re
import socket
import ssl
import time
import zlib
from collections.abc import Mapping
from functools import lru_cache
from http.client import HTTPException, IncompleteRead
from typing import Any
from weakref import WeakSet

import urllib3
from urllib3.exceptions import HTTPError

from apivtab.errors import ApiError, AuthError, DataError, ReplyError
from apivtab.http.address import Address, basic_credentials
from apivtab.http.body import Unreadable, read_body
from apivtab.http.call import Call
from apivtab.http.cancel import Cancel
from apivtab.http.connection import POOL_CLASSES
from apivtab.http.cookies import Cookies
from apivtab.http.faults import PassingFault, quoted
from apivtab.http.messages import Headers, Reply, Request
from apivtab.http.proxies import Proxies, Proxy
from apivtab.http.settings import HEADER_NAME, Settings
from apivtab.http.tls import Tls
from apivtab.profile.options import Options
from apivtab.values.urls import origin_of

_DEFAULT_HEADERS = (("User-Agent", "apivtab"), ("Accept", "*/*"), ("Accept-Encoding", "gzip, deflate"))
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MOST_POOLS, _MOST_IDLE = 32, 64
_NO_RETRIES = urllib3.Retry(False, redirect=False)


class Transport:
    def __init__(self, options: Options, settings: Settings) -> None:
        self._secrets = options.secrets
        self._settings = settings
        self._timeout = min(settings.timeout, 1e8) or None
        self._proxies = Proxies(options)
        self._pool = lru_cache(_MOST_POOLS)(self._new_pool)
        self._pools: WeakSet[urllib3.HTTPConnectionPool] = WeakSet()
        self.tls = Tls(options)
        self.cookies = Cookies(options.secrets)
        # A login in the URI option also serves that origin's next links and redirects, which do not repeat it.
        uri = (options.get("URI") or "").strip()
        self._logins = {(home := Address.of(uri)).origin: home.login} if "@" in uri and origin_of(uri) else {}

    def exchange(self, request: Request, shown_url: str, cancel: Cancel, *, trusted: bool) -> Reply:
        """Sends the request once. `shown_url` names it in the reply and in messages."""
        address = Address.of(request.url)
        proxy = self._proxies.to(address.origin)
        pool = self._pool(address.origin, proxy, trusted and address.secure and self.tls.identifies)
        headers = self._headers(request, address)
        target = address.url if proxy and not address.secure else address.target
        while True:
            call, started = Call(target, self._timeout, self._settings.max_response_size, cancel), time.monotonic()
            try:
                with call, cancel.waking(call.abort):
                    response, body = self._ask(pool, request, address, headers)
                break
            except (OSError, HTTPException, HTTPError, zlib.error, Unreadable, MemoryError, ValueError) as error:
                cancel.check()
                cause = _cause(error)
                # Else the server had closed this connection while it lay idle.
                if call.has_connected or call.received or not isinstance(cause, ConnectionError | ssl.SSLError):
                    raise self._fault(cause, quoted(shown_url, self._secrets), proxy) from None
        # A body that ends with its connection looks whole even when `abort` ended it.
        cancel.check()
        received = Headers((name, _text(value)) for name, value in response.headers.iteritems())
        if "set-cookie" in received:
            self.cookies.keep(address, response)
        return Reply(response.status, shown_url, received, body, time.monotonic() - started)

    def close(self) -> None:
        self._pool.cache_clear()
        for pool in list(self._pools):
            pool.close()

    def _ask(
        self,
        pool: urllib3.HTTPConnectionPool,
        request: Request,
        address: Address,
        headers: Mapping[str, str],
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        response = pool.urlopen(
            request.method,
            address.origin,
            request.body,
            headers,
            retries=_NO_RETRIES,
            redirect=False,
            assert_same_host=False,
            preload_content=False,
            decode_content=False,
        )
        try:
            return response, read_body(response, self._settings.max_response_size)
        except BaseException:
            response.close()
            raise

    def _new_pool(self, origin: str, proxy: Proxy | None, identified: bool) -> urllib3.HTTPConnectionPool:
        settings: dict[str, Any] = {"timeout": self._timeout, "maxsize": _MOST_IDLE}
        if origin.startswith("https:") or (proxy and proxy.address.secure):
            settings["ssl_context"] = self.tls.identified if identified else self.tls.anonymous
        if proxy is None:
            manager = urllib3.PoolManager(**settings)
        else:
            context = self.tls.anonymous if proxy.address.secure else None
            headers = dict(proxy.headers)
            manager = urllib3.ProxyManager(
                proxy.address.origin, proxy_headers=headers, proxy_ssl_context=context, **settings
            )
        manager.pool_classes_by_scheme = POOL_CLASSES
        self._pools.add(pool := manager.connection_from_url(origin))
        return pool

    def _headers(self, request: Request, address: Address) -> Mapping[str, str]:
        if not HEADER_NAME.fullmatch(request.method):
            raise DataError(f"{request.method!r} is not an HTTP method.")
        given = {name.lower() for name, _ in request.headers}
        defaults = [("Host", address.authority), *_DEFAULT_HEADERS]
        if login := address.login or self._logins.get(address.origin):
            defaults.append(("Authorization", basic_credentials(*login)))
            self._secrets.add_header(*defaults[-1])
        if cookie := self.cookies.header(address):
            own = request.header("Cookie")
            request = request.with_headers(("Cookie", f"{own}; {cookie}" if own else cookie))
        headers = [header for header in defaults if header[0].lower() not in given]
        for name, value in request.headers:
            if not HEADER_NAME.fullmatch(name):
                raise DataError(f"{name!r} is not a header name.")
            if _CONTROL.search(value):
                raise DataError(f"the value of the header {name} holds a line break or a control character. Remove it.")
            if name.lower() not in _FRAMING_HEADERS:
                headers.append((name, value.encode(errors="replace").decode("latin-1")))
        # Only a repeated name needs urllib3's own kind of mapping, which is slow to fill.
        return plain if len(plain := dict(headers)) == len(headers) else urllib3.HTTPHeaderDict(headers)

    def _fault(self, error: BaseException, url: str, proxy: Proxy | None) -> Exception:
        place = f"{url} through the proxy {proxy.address.origin}" if proxy else url
        match error:
            case Unreadable():
                return ReplyError(f"the reply from {place} {error}")
            case MemoryError():
                return ReplyError(f"the reply from {place} does not fit in memory. Ask for smaller pages.")
            case IncompleteRead():
                return PassingFault(ReplyError(f"the reply from {place} was cut short."))
            case zlib.error():
                return PassingFault(ReplyError(f"the reply from {place} is not valid gzip or deflate data."))
            case TimeoutError():
                limit = f"Timeout ({self._settings.timeout:g} s)"
                return PassingFault(ApiError(f"{place} timed out: no whole reply within {limit}."))
            case ssl.SSLCertVerificationError():
                return ApiError(
                    f"the TLS certificate of {place} cannot be verified: {error.verify_message.rstrip('.')}. "
                    "If a private CA issued it, set CABundle to that CA's PEM file."
                )
            case ssl.SSLError() if error.errno == ssl.SSL_ERROR_SSL and "RECORD_MAC" not in str(error):
                return ApiError(
                    f"TLS with {place} failed: {error.reason}. Check that the server speaks https, "
                    "and whether it wants a client certificate (SSLClientCert)."
                )
            case socket.gaierror() if error.errno != socket.EAI_AGAIN:
                return ApiError(f"cannot reach {place}: the host name is not known. Check the address.")
            case UnicodeError():
                return ApiError(f"cannot reach {place}: the host name is not valid. Check the address.")
            case OSError() if proxy and (refusal := re.match(r"Tunnel connection failed: (\d+)", str(error))):
                return _refused_tunnel(int(refusal[1]), proxy)
            case OSError():
                cause = str(error.strerror or error).rstrip(".")
                return PassingFault(ApiError(f"the connection to {place} failed: {cause}."))
            case _:
                return PassingFault(ReplyError(f"the reply from {place} is not valid HTTP."))


def _cause(error: BaseException) -> BaseException:
    """What urllib3 has wrapped."""
    inner = next((part for part in error.args if isinstance(part, BaseException)), error.__cause__)
    return _cause(inner) if inner and isinstance(error, HTTPError) and not isinstance(error, IncompleteRead) else error


def _text(value: str) -> str:
    """http.client reads headers as Latin-1, but a next link or a cursor beyond ASCII is UTF-8."""
    try:
        return value if value.isascii() else value.encode("latin-1").decode()
    except UnicodeError:
        return value


def _refused_tunnel(status: int, proxy: Proxy) -> Exception:
    refused = f"the proxy {proxy.address.origin} refused the connection with HTTP {status}."
    if status == 407:
        return AuthError(f"{refused} Check ProxyUser and ProxyPassword.", 407)
    error = ApiError(f"{refused} Check the address and the option Proxy.", status)
    return PassingFault(error) if status >= 500 else error

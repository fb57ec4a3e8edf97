"""One request and its reply, over a pool of kept-alive connections.

This sits on http.client and not on a requests Session, which costs several times the CPU for each request, rewrites
addresses, logs them with their secrets, and cannot be stopped while it waits.
"""

import re
import socket
import ssl
import threading
import time
import zlib
from http.client import HTTPException, HTTPResponse, IncompleteRead

from apivtab.errors import ApiError, AuthError, DataError, ReplyError
from apivtab.http.address import Address, basic_credentials
from apivtab.http.body import Unreadable, read_body
from apivtab.http.cancel import Cancel
from apivtab.http.connection import Connection
from apivtab.http.cookies import Cookies
from apivtab.http.faults import PassingFault, quoted
from apivtab.http.messages import Headers, Pairs, Reply, Request
from apivtab.http.proxies import Proxies, Proxy
from apivtab.http.settings import HEADER_NAME, Settings
from apivtab.http.tls import Tls
from apivtab.profile.options import Options

_DEFAULT_HEADERS = (("User-Agent", "apivtab"), ("Accept", "*/*"), ("Accept-Encoding", "gzip, deflate"))
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_FOLD = re.compile(r"\s*\n\s*")
# Middleboxes drop idle connections without a word, and a request on one would wait for the whole Timeout.
_LONGEST_IDLE = 30
_MOST_IDLE = 64

_Route = tuple[str, bool]


class Transport:
    def __init__(self, options: Options, settings: Settings) -> None:
        self._secrets = options.secrets
        self._settings = settings
        self._proxies = Proxies(options)
        self._idle: list[tuple[_Route, Connection]] = []
        self._lock = threading.RLock()
        self.tls = Tls(options)
        self.cookies = Cookies()

    def exchange(self, request: Request, shown_url: str, cancel: Cancel, *, trusted: bool) -> Reply:
        """Sends the request once. `shown_url` names it in the reply and in messages."""
        address = Address.of(request.url)
        proxy = self._proxies.to(address.origin)
        message = self._message(request, address, proxy)
        route = (address.origin, trusted and self.tls.identifies)
        kept = self._take(route)
        while True:
            connection = kept or Connection(self._settings.timeout, self._settings.max_response_size)
            reusable = False
            try:
                with cancel.waking(connection.abort):
                    started = time.monotonic()
                    if kept is None:
                        self._open(connection, address, proxy, route[1], cancel)
                    response = connection.ask(request.method, message)
                    headers = Headers((name, _text(value)) for name, value in response.headers.raw_items())
                    body = read_body(response, headers.get("content-encoding", ""), self._settings.max_response_size)
                # A body that ends with its connection looks whole even when `abort` ended it.
                cancel.check()
                reusable = not response.will_close
            except (OSError, HTTPException, zlib.error, Unreadable, MemoryError, ValueError) as error:
                cancel.check()
                if kept and not kept.received and isinstance(error, ConnectionError | ssl.SSLError):
                    # The server had closed this connection while it lay idle.
                    kept = None
                    continue
                raise self._fault(error, quoted(shown_url, self._secrets), proxy) from None
            finally:
                self._give_back(route, connection) if reusable else connection.close()
            if "set-cookie" in headers:
                self.cookies.keep(address, response)
            return Reply(response.status, shown_url, headers, body, time.monotonic() - started)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for _, connection in idle:
            connection.close()

    def _take(self, route: _Route) -> Connection | None:
        with self._lock:
            while self._idle and self._idle[0][1].idle_since < time.monotonic() - _LONGEST_IDLE:
                self._idle.pop(0)[1].close()
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] == route:
                    return self._idle.pop(index)[1]
        return None

    def _give_back(self, route: _Route, connection: Connection) -> None:
        connection.idle_since = time.monotonic()
        with self._lock:
            self._idle.append((route, connection))
            if len(self._idle) > max(_MOST_IDLE, self._settings.max_concurrency):
                self._idle.pop(0)[1].close()

    def _open(
        self, connection: Connection, address: Address, proxy: Proxy | None, identified: bool, cancel: Cancel
    ) -> None:
        connection.open(proxy.address if proxy else address, cancel)
        if proxy and proxy.address.secure:
            connection.start_tls(self.tls.anonymous, proxy.address.host, cancel)
        if proxy and address.secure:
            place = address.host_and_port
            _check_tunnel(connection.ask("CONNECT", _head("CONNECT", place, (("Host", place), *proxy.headers))), proxy)
        if address.secure:
            connection.start_tls(self.tls.identified if identified else self.tls.anonymous, address.host, cancel)

    def _message(self, request: Request, address: Address, proxy: Proxy | None) -> bytes:
        given = {name.lower() for name, _ in request.headers}
        defaults = [("Host", address.authority), *_DEFAULT_HEADERS]
        if login := address.login:
            defaults.append(("Authorization", basic_credentials(*login)))
            self._secrets.add_header(*defaults[-1])
        if cookie := self.cookies.header(address):
            own = request.header("Cookie")
            request = request.with_headers(("Cookie", f"{own}; {cookie}" if own else cookie))
        headers = [header for header in defaults if header[0].lower() not in given]
        headers += (header for header in request.headers if header[0].lower() not in _FRAMING_HEADERS)
        if request.body is not None or request.method in ("POST", "PUT", "PATCH"):
            headers.append(("Content-Length", str(len(request.body or b""))))
        if proxy and not address.secure:
            return _head(request.method, address.url, (*headers, *proxy.headers)) + (request.body or b"")
        return _head(request.method, address.target, tuple(headers)) + (request.body or b"")

    def _fault(self, error: Exception, url: str, proxy: Proxy | None) -> Exception:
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
            case OSError():
                cause = str(error.strerror or error).rstrip(".")
                return PassingFault(ApiError(f"the connection to {place} failed: {cause}."))
            case _:
                return PassingFault(ReplyError(f"the reply from {place} is not valid HTTP."))


def _head(method: str, target: str, headers: Pairs) -> bytes:
    if not HEADER_NAME.fullmatch(method):
        raise DataError(f"{method!r} is not an HTTP method.")
    lines = [f"{method} {target} HTTP/1.1"]
    for name, value in headers:
        if not HEADER_NAME.fullmatch(name):
            raise DataError(f"{name!r} is not a header name.")
        if _CONTROL.search(value):
            raise DataError(f"the value of the header {name} holds a line break or a control character. Remove it.")
        lines.append(f"{name}: {value}")
    return "\r\n".join((*lines, "\r\n")).encode(errors="replace")


def _text(value: str) -> str:
    """http.client reads headers as Latin-1, but a next link or a cursor beyond ASCII is UTF-8."""
    if not value.isascii():
        try:
            value = value.encode("latin-1").decode()
        except UnicodeError:
            return value.strip()
    return (_FOLD.sub(" ", value) if "\n" in value else value).strip(" \t")


def _check_tunnel(response: HTTPResponse, proxy: Proxy) -> None:
    if 200 <= response.status < 300:
        return
    refused = f"the proxy {proxy.address.origin} refused the connection with HTTP {response.status}."
    if response.status == 407:
        raise AuthError(f"{refused} Check ProxyUser and ProxyPassword.", 407)
    error = ApiError(f"{refused} Check the address and the option Proxy.", response.status)
    raise PassingFault(error) if response.status >= 500 else error

"""A profile's way to its API. It decides which origin gets credentials, and follows redirects under that rule."""

from collections.abc import Mapping
from urllib.parse import unquote, unquote_plus

from msgspec.structs import replace

from apivtab.errors import ApiError, AuthError
from apivtab.http.address import Address
from apivtab.http.auth import Auth
from apivtab.http.cache import Cache
from apivtab.http.cancel import Cancel
from apivtab.http.faults import Redacting, quoted, refusal
from apivtab.http.messages import MOST_REDIRECTS, REDIRECTS, Reply, Request
from apivtab.http.pushback import Pushback
from apivtab.http.sender import RetryWhen, Sender
from apivtab.http.settings import Settings
from apivtab.profile.options import Options
from apivtab.values.credential_names import is_plain_header
from apivtab.values.urls import origin_of

_CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie"})


class Client:
    """Safe to share among threads. Making one sends nothing."""

    def __init__(self, options: Options) -> None:
        self._secrets = options.secrets
        self._redacting = Redacting(options.secrets)
        with self._redacting:
            settings = self._settings = Settings(options)
            self._sender = Sender(options, settings)
            self.auth = Auth(options, settings, self._sender)
        self._cache = Cache(settings.cache_ttl) if settings.cache_ttl else None
        self.max_concurrency = settings.max_concurrency
        self.max_response_size = settings.max_response_size

    def send(self, request: Request, cancel: Cancel, retry_when: RetryWhen | None = None) -> Reply:
        """The final reply, at any status. `retry_when` marks further replies as worth another try."""
        with self._redacting:
            cancel.check()
            if self._cache is None:
                return self._follow(request, cancel, retry_when)
            reply = self._cache.get(self._cache_key(request))
            if reply is None or (retry_when and retry_when(reply)):
                reply = self._follow(request, cancel, retry_when)
                if reply.ok:
                    # The key is made again, with the cookies that this reply has set.
                    self._cache.put(self._cache_key(request), reply)
            return reply

    def failure(self, request: Request, reply: Reply) -> ApiError:
        """The error for a reply whose status is not a success."""
        message, pushback = refusal(reply, self._secrets), Pushback(reply)
        if pushback.passing:
            return ApiError(f"{message} {self._sender.gave_up(pushback)}", reply.status)
        if reply.status == 407:
            return AuthError(f"{message} Check ProxyUser and ProxyPassword.", reply.status)
        if reply.status in (401, 403):
            return AuthError(f"{message} {self._secrets.redact(self.auth.advice(request, reply))}", reply.status)
        if reply.status in REDIRECTS:
            location = quoted(reply.headers.get("location", ""), self._secrets)
            message += f" Its Location, {location!r}, is not an http or https address."
        return ApiError(message, reply.status)

    def auth_fields(self, origin: str | None, cancel: Cancel) -> Mapping[str, str]:
        """The token reply's fields, without its tokens. An origin named by a field that is read may get credentials."""
        with self._redacting:
            return self.auth.fields(origin, cancel)

    def stored_secret(self, name: str, origins: frozenset[str]) -> str | None:
        """What `apivtab login` stored for this option, if it was stored for all of these origins."""
        with self._redacting:
            # A token endpoint counts too, since its reply can name the API's origin.
            return self.auth.credentials.for_script(name, origins | self.auth.token_origins)

    def forget(self) -> None:
        """Empties the cache, so that a scan that failed on its replies does not meet them again."""
        if self._cache:
            self._cache.clear()

    def close(self) -> None:
        self.forget()
        self._sender.transport.close()

    def _cache_key(self, request: Request) -> bytes:
        return Cache.key(request, self._sender.transport.cookies.header(Address.of(request.url)))

    def _follow(self, request: Request, cancel: Cancel, retry_when: RetryWhen | None) -> Reply:
        first = Address.of(request.url).origin
        for _ in range(MOST_REDIRECTS + 1):
            origin = Address.of(request.url).origin
            if self.auth.trusts(request, origin):
                reply = self._sender.send(request, self.auth, cancel, retry_when)
            else:
                reply = self._sender.send(self._anonymous(request, origin != first), None, cancel, retry_when)
            if (url := reply.location) is None:
                return reply
            request = _redirected(request, reply.status, self.auth.without_added_pairs(request, url))
        raise ApiError(
            f"{quoted(request.url, self._secrets)} is still a redirect after {MOST_REDIRECTS} of them. "
            "Check the address and the credentials."
        )

    def _anonymous(self, request: Request, redirected: bool) -> Request:
        """The request as an origin may see it that is not to have credentials."""
        if not request.origins and not redirected:
            # The statement chose the address, and the options that shape each request are meant for it too.
            request = self._settings.plainly_customised(request)
        body = (request.body or b"").decode(errors="replace")
        texts = (request.url, unquote(request.url), unquote_plus(request.url), body, unquote_plus(body))
        if any(map(self._secrets.found_in, texts)):
            raise AuthError(
                f"the request to {quoted(request.url, self._secrets)} was not sent: it holds a secret, and "
                f"{origin_of(request.url)} is not an origin of this profile. If you trust it, add it to AllowedOrigins."
            )
        withheld = _CREDENTIAL_HEADERS | request.secret_headers
        headers = tuple(
            (name, value)
            for name, value in request.headers
            if (is_plain_header(name) or not redirected)
            and name.lower() not in withheld
            and not self._secrets.found_in(value)
        )
        return replace(request, headers=headers)


def _redirected(request: Request, status: int, url: str) -> Request:
    if status == 303 or (status in (301, 302) and request.method == "POST"):
        headers = tuple(header for header in request.headers if header[0].lower() != "content-type")
        return replace(request, method="GET", url=url, headers=headers, body=None)
    return request.with_url(url)

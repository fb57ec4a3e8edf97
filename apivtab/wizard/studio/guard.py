"""Who may talk to the studio: only a page that it served itself, to someone who holds the start-up token."""

import hmac
import secrets

from flask import Flask, Response, abort, redirect, request
from werkzeug.wrappers import Response as AnyResponse

HOST = "127.0.0.1"
TOKEN_HEADER = "X-Studio-Token"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """The token is never a cookie: browsers send those to every port of a host, so to any other local server."""

    def __init__(self, app: Flask) -> None:
        self.token = secrets.token_urlsafe(32)
        self._tickets: set[str] = set()
        app.before_request(self._admit)
        app.after_request(_harden)

    def ticket(self) -> str:
        """Stands in for the token once, where others can read it: on the browser's command line."""
        self._tickets.add(ticket := secrets.token_urlsafe(32))
        return ticket

    def _admit(self) -> AnyResponse | None:
        port = request.environ["SERVER_PORT"]
        host = request.headers.get("Host", "").lower()
        if (host if ":" in host else f"{host}:80") not in (f"{HOST}:{port}", f"localhost:{port}"):
            abort(403, f"The studio answers only at {HOST}:{port}.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "The studio answers only its own page.")
        if request.path == "/" and (ticket := request.args.get("ticket")) in self._tickets:
            self._tickets.discard(ticket)
            return redirect(f"/?token={self.token}")
        if not hmac.compare_digest(_given_token().encode(errors="replace"), self.token.encode()):
            abort(403, "This needs the token. Open the address that `apivtab studio` printed when it started.")
        return None


def _given_token() -> str:
    if request.path == "/":
        return request.args.get("token", "")
    return str((request.view_args or {}).get("token") or request.headers.get(TOKEN_HEADER, ""))


def _harden(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response

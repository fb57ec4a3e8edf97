"""Serving the demo's replies over HTTP."""

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, unquote

from apivtab.demo import rates
from apivtab.errors import OperationalError

HOST = "127.0.0.1"

# Stopping waits for the next poll, and `query --demo` waits for that.
_POLL_SECONDS = 0.01


@contextlib.contextmanager
def running(port: int = 0) -> Iterator[str]:
    """Serves the API for the length of the block, on a free port unless one is given. Yields its address."""
    try:
        server = _Server((HOST, port), _Handler)
    except OSError as error:
        raise OperationalError(f"the demo cannot listen on port {port}: {error.strerror}. Try another.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_address[1]}"
        finally:
            server.shutdown()


# Not HTTPServer, which looks up its own host name as it starts: that takes seconds on some networks.
class _Server(ThreadingTCPServer):
    allow_reuse_address = os.name == "posix"  # On Windows it would let two servers share a port.
    daemon_threads = True
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        try:
            status, document = 200, self._document()
        except rates.NotFound as error:
            status, document = 404, {"message": str(error)}
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _document(self) -> dict[str, object]:
        path, _, query = self.path.partition("?")
        if not path.startswith("/v1/"):
            raise rates.NotFound("try /v1/latest, /v1/2020-01-07 or /v1/2020-01-01..2020-01-31")
        given = {name: value.upper() for name, value in parse_qsl(query)}
        symbols = given.get("symbols", "").replace(",", " ").split()
        return rates.reply(unquote(path.removeprefix("/v1/")), given.get("base", "EUR"), symbols)

"""What every AuthScheme does."""

from collections.abc import Mapping

from apivtab.http.auth.credentials import Credentials
from apivtab.http.cancel import Cancel
from apivtab.http.messages import Reply, Request
from apivtab.http.sender import Sender


class Scheme:
    """The base of the schemes, and by itself AuthScheme=None."""

    # The secret options that the scheme reads, which `apivtab login` asks for.
    needs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    # The query parameter that carries the credential, if one does.
    query_name: str | None = None
    # Where the scheme itself calls for a token.
    token_urls: tuple[str, ...] = ()

    def __init__(self, credentials: Credentials, sender: Sender) -> None:
        self.credentials = credentials
        self.options = credentials.options
        self.sender = sender
        self.configure()

    def configure(self) -> None:
        """Reads and checks the options that are not secret. Secrets may come from a login, so they are read on use."""

    def sign(self, request: Request, cancel: Cancel) -> Request:
        return request

    def recover(self, sent: Request, reply: Reply) -> bool:
        """After a 401: whether signing again is worth another try."""
        return False

    def fields(self, origin: str | None, cancel: Cancel) -> Mapping[str, str]:
        return {}

    @property
    def to_check(self) -> str:
        return f"{' and '.join(self.needs)}, or store new ones with `apivtab login`"

"""What a scan tells those who listen."""

from collections.abc import Callable
from typing import NamedTuple


class PageEvent(NamedTuple):
    """One reply. `url` is redacted; `total` is the number of rows that the API says there are."""

    table: str
    method: str
    url: str
    status: int
    seconds: float
    rows: int
    total: int | None = None


Listener = Callable[[PageEvent], None]

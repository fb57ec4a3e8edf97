"""What the formats share."""

import math
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

Row = Sequence[Any]

# Neither JSON nor a spreadsheet has a word for infinity. Like SQLite, we write a number too large for a double.
INFINITIES: dict[object, str] = {math.inf: "9e999", -math.inf: "-9e999"}


class Format(ABC):
    """Encodes one result. The heading goes out with the first rows, so a query that fails at once prints nothing."""

    # How long rows may wait for the rest of their batch, in seconds.
    patience = 0.1
    # Few, since nothing is known yet of how long a row is.
    first_rows = 50

    @abstractmethod
    def rows(self, batch: Sequence[Row], written: int) -> bytes:
        """A batch of one or more rows, which follows `written` others."""

    @abstractmethod
    def end(self, written: int) -> bytes:
        """What closes a result that is known to be complete."""


def as_text(value: object, null: str = "") -> str:
    if value is None:
        return null
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return INFINITIES.get(value) or str(value)

"""The bounds that keep a script from looping for ever or growing without end."""

from apivtab.errors import ProfileError

MAX_FILE_BYTES = 4 << 20
MAX_INCLUDE_DEPTH = 16
MAX_FILES_USED = 200
MAX_STEPS = 500_000  # Statements between two records from a reply.
MAX_TEXT = 16 << 20  # Characters in one value.
MAX_PIECES = 100_000  # Parts that one value was put together from.
MAX_STORED = 64 << 20  # Characters in all of a run's variables.
MAX_PAGES_WITHOUT_REQUEST = 10_000
MAX_SLEEP_SECONDS = 3600


def check_length(characters: int) -> None:
    if characters > MAX_TEXT:
        raise ProfileError(f"a value grew past the limit of {MAX_TEXT >> 20} million characters.")

"""A profile's options as a script sees them."""

from datetime import UTC, datetime

from apivtab.profile.options import Options, Source
from apivtab.values.text import Origin, Piece, Text, looks_bare

_ORIGINS = {Source.PROFILE: Origin.PROFILE_OPTION, Source.SQL: Origin.SQL_OPTION}


class Variables:
    """One for each statement, so that its reference date cannot change halfway."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.secrets = options.secrets
        self._today = datetime.now(UTC).date().isoformat()

    def given(self, name: str) -> Text | None:
        text = self._options.get(name) or (self._today if name == "refdate" else None)
        if text is None:
            return None
        origin = _ORIGINS.get(self._options.source(name) or Source.CALLER, Origin.OPTION)
        is_secret = self._options.is_secret(name)
        return (Piece(text, origin, name, looks_bare(text) and not is_secret, is_secret),)

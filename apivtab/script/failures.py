"""What `throw` raises, and what `catch` sees."""

from apivtab.errors import ApiError, DataError, MissingInput, OperationalError
from apivtab.script.markup import Place
from apivtab.values.text import Origin, Piece, Text


class Thrown(OperationalError):
    """The script's own `throw`."""

    code = description = details = ""


class ThrownForInput(Thrown, MissingInput):
    """A `throw` because an input has no value, which tells the planner that a query must give it."""


# A fault in the profile, a limit and an interrupt are not among them.
CATCHABLE = (Thrown, ApiError, MissingInput, DataError)


def thrown(place: Place, code: str, description: str, details: str, missing: str | None) -> Thrown:
    message = f"{place}: {': '.join(filter(None, (code, description, details))) or 'the script threw an error.'}"
    error = ThrownForInput(message, missing) if missing else Thrown(message)
    error.code, error.description, error.details = code, description, details
    return error


def caught_values(error: Exception) -> dict[str, Text]:
    if isinstance(error, Thrown):
        code, description, details = error.code, error.description, error.details
    else:
        code, description, details = str(getattr(error, "status", None) or "error"), str(error), ""
    texts = {"_code": code, "_desc": description, "_description": description, "_details": details}
    return {name: (Piece(text, Origin.DATA, name),) for name, text in texts.items()}

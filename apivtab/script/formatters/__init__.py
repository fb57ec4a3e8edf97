"""The formatters of `[value | formatter(argument)]`. Each keeps track of where its result's text came from."""

from decimal import DecimalException

from apivtab.errors import DataError, ProfileError
from apivtab.script.formatters import choices, encodings, numbers, strings, times
from apivtab.script.suggestions import suggestion
from apivtab.values.text import Text, first_unset

FORMATTERS = choices.FORMATTERS | numbers.FORMATTERS | strings.FORMATTERS | encodings.FORMATTERS | times.FORMATTERS
ARITHMETIC = frozenset({"add", "subtract", "multiply", "divide", "modulus"})
# A request built with these differs each time, so it cannot be asked for ahead of its reader.
CHANGING = frozenset({"guid", "now", "date"})


def check_formatter(name: str, arguments: int) -> None:
    if name not in FORMATTERS:
        raise ProfileError(f"the formatter {name!r} is not supported.{suggestion(name, FORMATTERS)}")
    _, least, most, _ = FORMATTERS[name]
    if not least <= arguments <= most:
        wanted = str(least) if least == most else f"{least} to {most}"
        raise ProfileError(f"the formatter {name} takes {wanted} arguments, not {arguments}.")


def apply_formatter(name: str, value: Text, arguments: list[Text]) -> Text:
    formatter = FORMATTERS[name]
    if not formatter.takes_unset and (absent := first_unset(value)):
        return (absent,)
    try:
        return formatter.apply(value, *arguments)
    except (ArithmeticError, ValueError, IndexError) as error:
        reason = "the arithmetic has no result" if isinstance(error, DecimalException) else error
        raise DataError(f"the formatter {name} failed: {reason}.") from None


def takes_unset(name: str) -> bool:
    return name in FORMATTERS and FORMATTERS[name].takes_unset

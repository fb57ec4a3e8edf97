"""The likely mend for a misspelt name."""

from collections.abc import Iterable


def suggestion(name: str, known: Iterable[str]) -> str:
    """` Did you mean "x"?`, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(name.lower()[:100], sorted(known), n=1, cutoff=0.7)
    return f' Did you mean "{close[0]}"?' if close else ""

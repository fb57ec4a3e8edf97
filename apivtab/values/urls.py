"""Origins of addresses, and changes to a query that leave the rest of it as it was."""

import re
from contextlib import suppress
from urllib.parse import quote, unquote_plus

_DEFAULT_PORTS = {"http": 80, "https": 443}
# A backslash ends the authority, as it does in browsers, and the host follows the last @.
_ORIGIN = re.compile(
    r"(https?)://(?:[^\\/?#]*@)?(\[[0-9a-f:.]+\]|[^\x00-\x20\x7f\[\]\\/?#@:%]+)(?::([0-9]{0,5}))?(?:[\\/?#]|\Z)",
    re.IGNORECASE | re.ASCII,
)


def origin_of(url: str) -> str | None:
    """`scheme://host:port`, from which the transport takes its host; None if this is no http(s) address."""
    parts = _ORIGIN.match(url)
    if parts is None:
        return None
    scheme = parts[1].lower()
    host = parts[2].lower() if parts[2].isascii() else _in_ascii(parts[2])
    port = int(parts[3] or _DEFAULT_PORTS[scheme])
    return f"{scheme}://{host}:{port}" if host and 0 < port < 65536 else None


def _in_ascii(host: str) -> str | None:
    import idna

    with suppress(UnicodeError):
        return idna.encode(host, uts46=True).decode()
    return None


def pair_name(pair: str) -> str:
    """The decoded name of an encoded `name=value`."""
    return unquote_plus(pair.partition("=")[0])


def parameter_name(name: str) -> str:
    return quote(name, safe="[]$@:")


def encoded_pair(name: str, value: str) -> str:
    return f"{parameter_name(name)}={quote(value, safe='')}"


def query_pairs(url: str) -> list[str]:
    """The query's `name=value` pairs, still encoded."""
    return [pair for pair in url.partition("#")[0].partition("?")[2].split("&") if pair]


def with_pairs(url: str, pairs: list[str], *, replace: bool = False) -> str:
    """Adds encoded pairs to the query. A name that is already there stays, unless `replace` is set."""
    if not pairs:
        return url
    present = query_pairs(url)
    if replace:
        names = {pair_name(pair) for pair in pairs}
        present = [pair for pair in present if pair_name(pair) not in names]
    taken = {pair_name(pair) for pair in present}
    query = "&".join([*present, *(pair for pair in pairs if pair_name(pair) not in taken)])
    return f"{url.partition('#')[0].partition('?')[0]}?{query}"

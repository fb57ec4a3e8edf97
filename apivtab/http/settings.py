"""The connection options that shape requests, read and checked once."""

import math
import re
from pathlib import Path
from urllib.parse import unquote_plus

from apivtab.errors import OptionError
from apivtab.http.messages import Pairs, Request
from apivtab.profile.ceilings import NUMBER, Rate, read_concurrency, read_rate
from apivtab.profile.options import Options, Source
from apivtab.values.credential_names import (
    holds_credential,
    is_plain_header,
    looks_opaque,
    may_hide_a_secret,
    sounds_secret,
)
from apivtab.values.urls import origin_of, pair_name, with_pairs

HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")

_DEFAULT_CONCURRENCY = 16
_SIZE = re.compile(rf"{NUMBER}\s*(?:([kmg])i?)?b?")
_BYTES = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


class Settings:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.timeout = options.number("Timeout", 60)
        self.max_retries = int(options.number("MaxRetries", 5))
        self.retry_wait = options.number("RetryWaitTime", 0.25)
        self.max_wait = options.number("MaxWaitTime", 3600)
        self.cache_ttl = options.number("CacheTTL", 0)
        self.max_concurrency = _concurrency(options)
        self.rate = _rate(options)
        self.max_response_size = _size(options.get("MaxResponseSize") or "256 MB")
        self.allowed_origins = _allowed_origins(options)
        self.custom_headers = _custom_headers(options)
        self.custom_pairs = _custom_pairs(options)

    def customised(self, request: Request) -> Request:
        """With CustomHeaders and CustomUrlParams, except for the names that the request has already."""
        return _with_defaults(request, self.custom_headers, self.custom_pairs)

    def plainly_customised(self, request: Request) -> Request:
        """With only those of them that cannot be a credential."""
        headers = tuple(header for header in self.custom_headers if is_plain_header(header[0]))
        pairs = [pair for pair in self.custom_pairs if self._is_plain(pair)]
        return _with_defaults(request, headers, pairs)

    def _is_plain(self, pair: str) -> bool:
        name, value = pair_name(pair), pair.partition("=")[2]
        return not (self._options.is_secret(name) or self._options.secrets.found_in(pair) or looks_opaque(value))


def _with_defaults(request: Request, headers: Pairs, pairs: list[str]) -> Request:
    if headers:
        request = request.with_headers(*(each for each in headers if request.header(each[0]) is None))
    return request.with_url(with_pairs(request.url, pairs)) if pairs else request


def named_file(options: Options, name: str) -> Path | None:
    """The file that an option names. A profile's own options may name only files in its folder."""
    text = options.get(name)
    if text is None:
        return None
    if options.source(name) is not Source.PROFILE:
        return Path(text).expanduser().absolute()
    folder = Path(options.location).resolve()
    folder = folder if folder.is_dir() else folder.parent if folder.suffix.lower() == ".rsd" else folder
    file = (folder / text).resolve()
    if not file.is_relative_to(folder):
        raise OptionError(f"profile.toml's {name} is outside the profile's folder. Give it as an option instead.")
    return file


def _concurrency(options: Options) -> int:
    text = options.get("MaxConcurrency")
    most = read_concurrency(text) if text else _DEFAULT_CONCURRENCY
    if options.source("MaxConcurrency") is Source.PROFILE:
        most = min(most, _DEFAULT_CONCURRENCY)
    return min((most, *options.ceilings.concurrencies))


def _rate(options: Options) -> Rate | None:
    given = [read_rate(text)] if (text := options.get("RateLimit")) else []
    return max((*given, *options.ceilings.rates), key=lambda rate: rate.interval, default=None)


def _size(text: str) -> int:
    match = _SIZE.fullmatch(text.strip().lower())
    size = float(match[1]) * _BYTES[match[2]] if match else 0
    if not 1 <= size < math.inf:
        raise OptionError(f"option MaxResponseSize must be a number of bytes or a size such as 500 MB, not {text!r}.")
    return int(size)


def _allowed_origins(options: Options) -> frozenset[str]:
    origins = set()
    for address in (options.get("AllowedOrigins") or "").replace(",", " ").replace(";", " ").split():
        origin = None if "*" in address else origin_of(address if "://" in address else f"https://{address}")
        if origin is None:
            raise OptionError(f"option AllowedOrigins lists origins such as https://api.example.com, not {address!r}.")
        origins.add(origin)
    return frozenset(origins)


def _custom_headers(options: Options) -> Pairs:
    headers = []
    for number, line in enumerate(re.split(r"\r\n|[\r\n]", options.get("CustomHeaders") or ""), 1):
        if not line.strip():
            continue
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not colon or not HEADER_NAME.fullmatch(name):
            raise OptionError(f"option CustomHeaders takes one 'Name: value' on each line, but line {number} is not.")
        if name.lower() == "host" and options.source("CustomHeaders") is Source.SQL:
            # At a shared address, it picks the site that gets the credentials.
            raise OptionError("CustomHeaders given in SQL cannot set Host. Set that option in the environment instead.")
        if may_hide_a_secret(name):
            options.secrets.add_header(name, value)
        headers.append((name, value))
    return tuple(headers)


def _custom_pairs(options: Options) -> list[str]:
    text = (options.get("CustomUrlParams") or "").strip().lstrip("?").replace("#", "%23")
    pairs = [pair.strip() for pair in text.split("&") if pair.strip()]
    for pair in pairs:
        name, value = pair_name(pair), pair.partition("=")[2]
        is_listed = options.is_secret(name) and not sounds_secret(name)
        if is_listed or holds_credential(name, value):
            options.secrets.add(value)
            options.secrets.add(unquote_plus(value))
    return pairs

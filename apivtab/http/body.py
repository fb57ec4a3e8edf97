"""Reading a reply's body whole, decompressed and within the size limit."""

import io
import zlib
from collections.abc import Iterable, Iterator
from http.client import IncompleteRead

from urllib3 import BaseHTTPResponse

_PIECE = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b\x08"
_UNSUPPORTED = ("br", "zstd", "compress")


class Unreadable(Exception):
    """No other try would give a body that can be read. The text goes on from "the reply from ADDRESS"."""


def read_body(response: BaseHTTPResponse, limit: int) -> bytes:
    """It is inflated here because urllib3 takes gzip that is cut short, or has a damaged member, for the whole."""
    if response.length_remaining is None:
        body = _joined(iter(lambda: response.read(_PIECE), b""), limit)
    elif response.length_remaining > limit:
        raise too_large(limit)
    else:
        body = response.read()
    encoding = response.headers.get("content-encoding", "")
    for coding in reversed(encoding.lower().replace(",", " ").split() if body else ()):
        if coding in _UNSUPPORTED:
            raise Unreadable(f"is compressed with {coding}. Only gzip and deflate can be read; ask for one of those.")
        if coding == "deflate":
            # Some servers leave out the zlib header that the standard asks for.
            has_header = body[0] & 0x0F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0
            body = _joined(_inflated(body, zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS), limit)
        elif coding in ("gzip", "x-gzip"):
            body = _gunzipped(body, limit)
    # A .gz file, served as it is.
    return _gunzipped(body, limit) if body.startswith(_GZIP_MAGIC) else body


def _gunzipped(data: bytes, limit: int) -> bytes:
    return _joined(_inflated(data, zlib.MAX_WBITS | 16), limit)


def _inflated(data: bytes, window: int) -> Iterator[bytes]:
    """Bounded pieces, so that a small body that inflates without end is refused before it fills the memory."""
    inflater = zlib.decompressobj(window)
    for start in range(0, len(data), _PIECE):
        rest = data[start : start + _PIECE]
        while rest:
            if inflater.eof:
                # A gzip file may have several members, and zeros after the last.
                if not (rest := rest.lstrip(b"\0")):
                    break
                inflater = zlib.decompressobj(window)
            yield inflater.decompress(rest, 4 * _PIECE)
            rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    yield inflater.flush()
    if not inflater.eof:
        raise IncompleteRead(b"")


def _joined(pieces: Iterable[bytes], limit: int) -> bytes:
    whole = io.BytesIO()
    for piece in pieces:
        if whole.tell() + len(piece) > limit:
            # The error's traceback would keep the buffer alive.
            whole.close()
            raise too_large(limit)
        whole.write(piece)
    return whole.getvalue()


def too_large(limit: int) -> Unreadable:
    size = f"{limit >> 20} MB" if limit % (1 << 20) == 0 else f"{limit:,} bytes"
    return Unreadable(f"is larger than MaxResponseSize ({size}). Ask for smaller pages, or raise that option.")

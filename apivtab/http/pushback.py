"""What a reply says about trying again: its status, Retry-After and the rate-limit headers."""

import math
import re
import time

from apivtab.http.messages import Reply

# The server cannot do it now or later.
_LASTING_FAULTS = frozenset({501, 505, 506, 508, 510, 511})
_REMAINING = re.compile(r"(?:x-)?rate-?limit-(?:requests-)?remaining(?:-requests)?")
_STRUCTURED = r"\b(?:r|remaining)=(\d+)\s*[;,]\s*(?:t|reset)=(\d+)"
_DURATION = r"(\d+(?:\.\d+)?)(ms|s|m|h)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
# No wait is this long, so a larger number is a Unix time.
_UNIX_TIME = 1e9


class Pushback:
    """`remaining` is the number of requests left in the server's quota, and `wait` the seconds that it asks for."""

    __slots__ = ("passing", "remaining", "throttled", "wait")

    def __init__(self, reply: Reply) -> None:
        self.remaining, reset = _quota(reply)
        spent = self.remaining == 0
        self.wait = _seconds_until(reply.headers.get("retry-after"), reply)
        status = reply.status
        self.throttled: bool = status in (429, 503) or (status == 403 and (spent or self.wait is not None))
        self.passing: bool = self.throttled or status == 408 or (status >= 500 and status not in _LASTING_FAULTS)
        if self.wait is None and (spent or (status == 429 and self.remaining is None)):
            self.wait = _seconds_until(reset, reply) or None


def _quota(reply: Reply) -> tuple[int | None, str | None]:
    names = [name for name in reply.headers if "limit" in name]
    if not names:
        return None, None
    quotas = [(int(left), reset) for left, reset in re.findall(_STRUCTURED, reply.headers.get("ratelimit", ""))]
    for name in filter(_REMAINING.fullmatch, names):
        if (left := _number(reply.headers[name])) is not None:
            reset = name.replace("remaining", "reset")
            quotas.append((max(int(left), 0), reply.headers.get(f"{reset}-after") or reply.headers.get(reset)))
    if quotas:
        return min(quotas, key=lambda quota: quota[0])
    return None, next((reply.headers[name] for name in names if name.endswith("limit-reset")), None)


def _seconds_until(text: str | None, reply: Reply) -> float | None:
    """Reads seconds, a duration such as 1m30s, a Unix time in seconds or milliseconds, or a date."""
    if not text:
        return None
    number = _number(text)
    if number is not None and number < _UNIX_TIME:
        return number if number >= 0 else None
    if not re.sub(_DURATION, "", text):
        return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION, text))
    moment = _date(text) if number is None else number / 1000 if number > 1000 * _UNIX_TIME else number
    if moment is None:
        return None
    # Our clock is the finer one, but where the two disagree it is the server's that counts.
    now, stated = time.time(), _date(reply.headers.get("date", ""))
    return max(moment - (now if stated is None or 0 <= now - stated < 1 else stated), 0)


def _number(text: str) -> float | None:
    try:
        number = float(text.partition(",")[0])
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _date(text: str) -> float | None:
    from datetime import UTC, datetime
    from email.utils import parsedate_to_datetime

    try:
        moment = datetime.fromisoformat(text) if text[:4].isdigit() else parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

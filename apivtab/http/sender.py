"""Getting one address to answer: waiting for a turn, signing, and trying again."""

import itertools
import logging
import random
from collections.abc import Callable
from typing import Protocol

from apivtab.errors import ApiError, ReplyError
from apivtab.http.address import Address
from apivtab.http.cancel import Cancel
from apivtab.http.faults import PassingFault, quoted, refusal
from apivtab.http.messages import Reply, Request
from apivtab.http.pushback import Pushback
from apivtab.http.settings import Settings
from apivtab.http.throttle import Throttle, announce
from apivtab.http.transport import Transport
from apivtab.profile.options import Options

RetryWhen = Callable[[Reply], bool]

_LONGEST_BACKOFF = 30
_MOST_THROTTLES = 1024
_log = logging.getLogger("apivtab")


class Signer(Protocol):
    def sign(self, request: Request, cancel: Cancel) -> Request:
        """The request with its credentials. Called anew for each try."""

    def recover(self, sent: Request, reply: Reply) -> bool:
        """After a 401: whether signing again is worth another try."""


class Sender:
    def __init__(self, options: Options, settings: Settings) -> None:
        self._secrets = options.secrets
        self._settings = settings
        self._throttles: dict[str, Throttle] = {}
        self._tickets = itertools.count()
        self.transport = Transport(options, settings)

    def send(self, request: Request, signer: Signer | None, cancel: Cancel, retry_when: RetryWhen | None) -> Reply:
        """The last reply, at any status. With no signer, the origin gets no credential of any kind."""
        throttle = self._throttle(Address.of(request.url).origin)
        ticket = next(self._tickets)
        retries, alone = 0, False
        while True:
            turn = throttle.enter(ticket, cancel, alone=alone)
            pushback = None
            try:
                # Signed after the wait, which a token or a signature might not outlast.
                sent, reply = self._try(request, signer, cancel)
                if reply.status == 401 and signer and signer.recover(sent, reply):
                    throttle.keep_pace(cancel)
                    _, reply = self._try(request, signer, cancel)
                    # Other requests may have used up the new token or nonce. Only a refusal with none about is final.
                    if reply.status == 401 and not throttle.was_alone(turn):
                        alone = True
                        continue
                pushback = Pushback(reply)
                if not pushback.passing and not (retry_when and retry_when(reply)):
                    return reply
                wait = self._wait(retries, pushback.wait, patient=reply.status != 503 and pushback.throttled)
                if retries >= self._settings.max_retries or wait > self._settings.max_wait:
                    if pushback.passing:
                        return reply
                    raise ReplyError(f"{refusal(reply, self._secrets)} {self.gave_up(pushback)}", reply.status)
                reason = f"HTTP {reply.status} from {quoted(request.url, self._secrets)}."
                # Before the turn is given up, or the next in line would run into the same refusal.
                if shared := pushback.throttled and pushback.wait is not None:
                    throttle.pause(wait, announced=True)
            except PassingFault as fault:
                self._check_retries(retries, fault.error)
                wait, reason, shared = self._wait(retries), self._secrets.redact(str(fault.error)), False
            finally:
                throttle.leave(turn, pushback)
            retries += 1
            announce(wait, f"{reason} Retry {retries} of {self._settings.max_retries} follows.")
            if not shared:
                cancel.sleep(wait)

    def insist(self, request: Request, cancel: Cancel, *, at_api: bool, finish: bool) -> Reply:
        """A token call. The requests that need it hold the turns, so it waits for none.

        With `finish`, a try that has begun runs to its end even if it is cancelled.
        """
        sent = self._settings.customised(request) if at_api else request
        for retries in itertools.count():
            try:
                cancel.check()
                reply = self.transport.exchange(sent, request.url, Cancel() if finish else cancel, trusted=True)
                self._record(request, reply)
                pushback = Pushback(reply)
                wait, reason = self._wait(retries, pushback.wait), f"HTTP {reply.status} from the token call."
                if not pushback.passing or retries >= self._settings.max_retries or wait > self._settings.max_wait:
                    break
            except PassingFault as fault:
                self._check_retries(retries, fault.error)
                wait, reason = self._wait(retries), self._secrets.redact(str(fault.error))
            announce(wait, reason)
            cancel.sleep(wait)
        return reply

    def gave_up(self, pushback: Pushback | None = None, *, answered: bool = True) -> str:
        """Why a passing failure was not waited out, and what to do."""
        if pushback and pushback.wait and pushback.wait > self._settings.max_wait:
            return (
                f"The server asks for a wait of {pushback.wait:.0f} s, which is more than MaxWaitTime "
                f"({self._settings.max_wait:g} s). Try again later, or raise that option."
            )
        tries = self._settings.max_retries + 1
        advice = "set RateLimit" if pushback and pushback.throttled else "raise MaxRetries"
        mend = f"Try again later, or {advice}" if answered else "Check the address, and that the server is up"
        return f"Gave up after {tries} {'try' if tries == 1 else 'tries'}. {mend}."

    def _try(self, request: Request, signer: Signer | None, cancel: Cancel) -> tuple[Request, Reply]:
        sent = signer.sign(request, cancel) if signer else request
        reply = self.transport.exchange(sent, request.url, cancel, trusted=signer is not None)
        self._record(request, reply)
        return sent, reply

    def _check_retries(self, retries: int, error: ApiError) -> None:
        if retries >= self._settings.max_retries:
            answered = isinstance(error, ReplyError) or error.status is not None
            raise type(error)(f"{error} {self.gave_up(answered=answered)}", error.status)

    def _wait(self, retries: int, asked: float | None = None, *, patient: bool = False) -> float:
        if asked is not None:
            return asked
        # A rate limit takes longer to pass than a dropped connection.
        backoff = self._settings.retry_wait * (2 if patient else 1) * 2.0 ** min(retries, 30)
        longest = min(max(_LONGEST_BACKOFF, self._settings.retry_wait), self._settings.max_wait)
        return min(backoff, longest) * random.uniform(0.5, 1)

    def _throttle(self, origin: str) -> Throttle:
        if throttle := self._throttles.get(origin):
            return throttle
        if len(self._throttles) >= _MOST_THROTTLES:
            # A join can supply any number of addresses.
            self._throttles = {}
        return self._throttles.setdefault(origin, Throttle(origin, self._settings))

    def _record(self, request: Request, reply: Reply) -> None:
        if _log.isEnabledFor(logging.INFO):
            url = quoted(request.url, self._secrets)
            _log.info(
                "%s %s -> %d, %d bytes, %.3f s", request.method, url, reply.status, len(reply.body), reply.seconds
            )

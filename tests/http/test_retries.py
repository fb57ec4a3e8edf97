import gzip
import json
import logging
import threading
import time
from email.utils import formatdate

import pytest
from auth.tables import ROWS, ids, in_turn

import apivtab
from apivtab.errors import ApiError, AuthError, Interrupted, ReplyError
from support.processes import free_port
from support.server import HANG_UP, Answer

BODY = json.dumps(ROWS).encode()


def raw(data):
    def handler(seen):
        seen.connection.sendall(data)
        return HANG_UP

    return handler


PASSING = {
    **{str(status): Answer({"message": "later"}, status) for status in (408, 429, 500, 502, 503, 504, 529)},
    "hang-up": HANG_UP,
    "cut body": Answer(ROWS, cut=10),
    "cut head": raw(b"HTTP/1.1 200 OK\r\nContent-Ty"),
    "cut between chunks": raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(BODY), BODY)),
    "cut gzip": Answer(gzip.compress(BODY)[:-6], headers={"Content-Encoding": "gzip"}),
    "bad gzip": Answer(b"not gzip at all", headers={"Content-Encoding": "gzip"}),
    "malformed header": raw(b"HTTP/1.1 200 OK\r\nnot a header\r\nLink: </t?page=2>; rel=next\r\n\r\n" + BODY),
    "not HTTP": raw(b"SSH-2.0-OpenSSH\r\n"),
    "403 with Retry-After": Answer("slow down", 403, {"Retry-After": "0"}),
    "403 with a spent quota": Answer("slow down", 403, {"X-RateLimit-Remaining": "0"}),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_tried_again(api, table, fault):
    api.route("/t", in_turn(PASSING[fault], PASSING[fault], ROWS))
    assert ids(table()) == [1, 2]
    assert len(api.calls) == 3


@pytest.mark.parametrize("fault", PASSING)
def test_a_fault_that_stays_is_an_error_after_max_retries(api, table, fault):
    api.route("/t", PASSING[fault])
    with pytest.raises(ApiError, match="Gave up after 3 tries") as caught:
        ids(table(MaxRetries=2))
    assert not isinstance(caught.value, AuthError)
    assert len(api.calls) == 3


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410, 422, 501])
def test_a_lasting_refusal_is_not_tried_again(api, table, status):
    api.route("/t", Answer({"message": "unknown currency"}, status, {"X-RateLimit-Remaining": "40"}))
    with pytest.raises(ApiError, match=f"{status}.*unknown currency") as caught:
        ids(table())
    assert (caught.value.status, len(api.calls)) == (status, 1)


def test_a_refused_connection_is_named(table):
    with pytest.raises(ApiError, match=r"Connection refused.*2 tries"):
        ids(table(f"http://127.0.0.1:{free_port()}/t", MaxRetries=1))


def test_a_time_out_is_tried_again(api, table):
    api.route("/t", in_turn(lambda _: time.sleep(1) or ROWS, ROWS))
    assert ids(table(Timeout=0.3)) == [1, 2]
    assert len(api.calls) == 2


def test_a_connection_that_the_server_closed_while_idle_costs_no_retry(api, table):
    api.route("/t", Answer(ROWS, cut=len(BODY)))
    con = table(MaxRetries=0)
    assert [ids(con), ids(con), ids(con)] == [[1, 2]] * 3


def test_five_good_replies_then_429_for_ever_is_never_an_empty_table(api, table):
    api.route("/t", in_turn(*[ROWS] * 5, Answer("", 429)))
    con = table(MaxRetries=1)
    assert [ids(con) for _ in range(5)] == [[1, 2]] * 5
    for _ in range(5):
        with pytest.raises(ApiError, match="429"):
            ids(con)


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, lambda: {"Retry-After": "1.5"}, 1.5),
        (503, lambda: {"Retry-After": formatdate(time.time() + 1.3, usegmt=True)}, 0.3),
        (403, lambda: {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": time.time() + 0.3}, 0.25),
        (429, lambda: {"X-Rate-Limit-Remaining": "0", "X-Rate-Limit-Reset": int(time.time() * 1000) + 300}, 0.25),
        (429, lambda: {"RateLimit-Reset": "0.3"}, 0.3),
        (429, lambda: {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "300ms"}, 0.3),
    ],
)
def test_the_wait_that_the_server_states_is_kept(api, table, status, headers, seconds):
    times = []
    answers = in_turn(lambda _: Answer("", status, headers()), ROWS)
    api.route("/t", lambda seen: times.append(time.monotonic()) or answers(seen))
    assert ids(table()) == [1, 2]
    assert times[1] - times[0] >= seconds


@pytest.mark.parametrize("text", ["soon", "-5", "nan", "inf", "", "Thu, 99 Foo 2020", "Wed, 21 Oct 2015 07:28:00 GMT"])
def test_an_unreadable_or_past_retry_after_is_no_obstacle(api, table, text):
    api.route("/t", in_turn(Answer("", 429, {"Retry-After": text}), ROWS))
    assert ids(table()) == [1, 2]


@pytest.mark.parametrize("headers", [{"Retry-After": "86400"}, {"RateLimit": '"day";r=0;t=86400'}])
def test_a_wait_beyond_max_wait_time_fails_at_once(api, table, headers):
    api.route("/t", Answer("", 429, headers))
    with pytest.raises(ApiError, match=r"86400 s.*MaxWaitTime"):
        ids(table())
    assert len(api.calls) == 1


@pytest.mark.parametrize("status", [200, 400])
def test_retrypath_retries_at_any_status_and_then_fails(api, table, status):
    busy = Answer({"rows": [], "code": "busy"}, status)
    api.route("/t", in_turn(busy, ROWS, busy))
    con = table(settings={"retrypath": "/code=busy"}, MaxRetries=1)
    assert ids(con) == [1, 2]
    with pytest.raises(ReplyError, match="2 tries"):
        ids(con)


@pytest.mark.parametrize("wait", ["Retry-After", "backoff", "head", "body"])
def test_interrupt_ends_any_wait_and_its_thread(api, table, caplog, wait):
    asked, over = threading.Event(), threading.Event()

    def stall(seen):
        asked.set()
        if wait in ("head", "body"):
            seen.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n{" if wait == "body" else b"")
            over.wait(20)
        return Answer("", 429, {"Retry-After": "600"}) if wait == "Retry-After" else Answer("", 500)

    api.route("/t", in_turn(stall, ROWS))
    con = table(RetryWaitTime=20)
    threading.Thread(target=lambda: asked.wait(5) and (time.sleep(0.2), con.interrupt())).start()
    started = time.monotonic()
    try:
        with pytest.raises(apivtab.OperationalError, match="interrupt") as caught:
            ids(con)
        assert isinstance(caught.value, Interrupted)
        assert ids(con) == [1, 2]
        assert time.monotonic() - started < 8
    finally:
        over.set()
    warnings = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert len(warnings) == (wait in ("Retry-After", "backoff"))
    assert wait != "Retry-After" or "waiting 600 s" in warnings[0]

"""Each request of a scan fails in turn, in each way. The result is every row once, or an error."""

import gzip
import threading

import pytest

import apivtab
from support.paged import STRATEGIES, numbered, page_of, paged_rsd
from support.server import HANG_UP, Answer

RECORDS, SIZE, PAGES = numbered(11), 3, 4


def unframed(seen, good):
    """A reply whose end only the closing of the socket marks, cut at a record boundary."""
    seen.connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + good.data[: good.data.index(b"}") + 1])
    return HANG_UP


def cut_chunks(seen, good):
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    seen.connection.sendall(b"%b%x\r\n%b\r\n" % (head, len(good.data), good.data))
    return HANG_UP


def not_http(seen, good):
    seen.connection.sendall(b"\0\1nonsense\r\n\r\n")
    return HANG_UP


# A retry mends these.
PASSING = {
    "hang up": lambda seen, good: HANG_UP,
    "cut": lambda seen, good: Answer(good.body, headers=good.headers, cut=good.data.index(b"}") + 1),
    "cut chunks": cut_chunks,
    **{str(status): lambda seen, good, status=status: Answer(good.body, status) for status in (408, 429, 500, 503)},
}
OTHER = {
    "unframed": unframed,
    "not http": not_http,
    "cut gzip": lambda seen, good: Answer(gzip.compress(good.data)[:-12], headers={"Content-Encoding": "gzip"}),
    "blank": lambda seen, good: Answer(""),
    "html": lambda seen, good: Answer("<html><body>Down for maintenance</body></html>"),
    "other json": lambda seen, good: {"message": "try later"},
    "errors": lambda seen, good: good.body | {"data": good.body["data"][:1], "errors": ["partial"]},
    "first page again": lambda seen, good: Answer(good.body | {"data": RECORDS[:SIZE]}, headers=good.headers),
    **{str(status): lambda seen, good, status=status: Answer(good.body, status) for status in (304, 400, 401, 404)},
}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("lasting", [False, True])
def test_every_row_once_or_an_error(api, connect, strategy, lasting):
    con = connect(t=paged_rsd(strategy, "id:integer"), options={"RetryWaitTime": 0, "MaxRetries": 1})
    for name, fault in (PASSING | OTHER).items():
        for page in range(PAGES):
            once = threading.Lock()

            def answer(seen, fault=fault, page=page, once=once):
                good = page_of(seen, RECORDS, SIZE)
                fails = good.body["start"] == page * SIZE and (once.acquire(blocking=False) or lasting)
                return fault(seen, good) if fails else good

            api.route("/t", answer)
            try:
                rows = con.execute("SELECT id FROM t").fetchall()
            except apivtab.ApiError as error:
                assert str(error).startswith("t: ")
                assert lasting or name not in PASSING, (name, page, error)
            else:
                assert rows == [(record["id"],) for record in RECORDS], (name, page)
                assert not lasting or (name, page) == ("first page again", 0), (name, page)
            assert once.locked()


def test_a_failed_cursor_never_looks_finished(api, connect):
    api.route("/t", lambda seen: Answer(status=400) if seen.query else page_of(seen, RECORDS, SIZE))
    cursor = connect(t=paged_rsd("cursor", "id:integer")).execute("SELECT id FROM t")
    assert cursor.fetchmany(3) == [(1,), (2,), (3,)]
    for fetch in (cursor.fetchone, cursor.fetchone, cursor.fetchall, lambda: next(cursor)):
        with pytest.raises(apivtab.Error, match="400"):
            fetch()


def test_a_page_that_only_read_ahead_asked_for_may_fail(api, connect):
    api.route("/t", lambda seen: page_of(seen, RECORDS, SIZE) if int(seen.query["page"]) < 6 else Answer(status=400))
    assert len(connect(t=paged_rsd("page number", "id:integer")).execute("SELECT id FROM t").fetchall()) == 11

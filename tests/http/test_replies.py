import contextlib
import gzip
import json
import time
import tracemalloc
import zlib

import pytest
from auth.tables import PAGED, ROWS, ids, in_turn, pages

from apivtab.errors import ApiError, OptionError, ReplyError
from support.server import HANG_UP, Answer

BODY = json.dumps(ROWS).encode()


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(BODY)),
        ("GZIP", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]) + b"\0\0"),
        ("deflate", zlib.compress(BODY)),
        ("deflate", zlib.compress(BODY, wbits=-15)),
        ("deflate, gzip", gzip.compress(zlib.compress(BODY))),
        ("identity", BODY),
        (None, gzip.compress(BODY)),
    ],
    ids=["gzip", "members", "deflate", "raw deflate", "both", "identity", "a .gz file"],
)
def test_compressed_replies_are_read(api, table, encoding, body):
    api.route("/t", Answer(body, headers={"Content-Encoding": encoding} if encoding else {}))
    assert ids(table()) == [1, 2]


def test_an_unknown_compression_is_named(api, table):
    api.route("/t", Answer(b"\x0b\x02", headers={"Content-Encoding": "br"}))
    with pytest.raises(ReplyError, match="compressed with br"):
        ids(table())


@pytest.mark.parametrize(
    "wire",
    [
        b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + BODY,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n%b\r\n%x\r\n%b\r\n0\r\n\r\n"
        % (BODY[:2], len(BODY) - 2, BODY[2:]),
    ],
    ids=["until close", "early hints", "chunked"],
)
def test_each_framing_is_read(api, table, wire):
    api.route("/t", lambda seen: seen.connection.sendall(wire) or HANG_UP)
    assert ids(table(MaxRetries=0)) == [1, 2]


def test_a_stated_length_over_the_limit_is_refused_unread(api, table):
    api.route("/t", Answer(b"", headers={"Content-Length": 10**12}))
    with pytest.raises(ReplyError, match=r"MaxResponseSize \(256 MB\)"):
        ids(table())
    assert len(api.calls) == 1


@pytest.mark.parametrize("head", [b"\r\n", b"Transfer-Encoding: chunked\r\n\r\nffffffff\r\n"])
def test_an_endless_reply_stops_at_the_limit(api, table, head):
    def endless(seen):
        with contextlib.suppress(OSError):
            seen.connection.sendall(b"HTTP/1.1 200 OK\r\n" + head)
            while True:
                seen.connection.sendall(b" " * 65536)
        return HANG_UP

    api.route("/t", endless)
    with pytest.raises(ReplyError, match=r"MaxResponseSize \(2 MB\)"):
        ids(table(MaxResponseSize="2 MB"))


def test_a_gzip_bomb_is_refused_without_being_inflated(api, table):
    api.route("/t", Answer(gzip.compress(b" " * 10**7) * 100, headers={"Content-Encoding": "gzip"}))
    con = table(MaxResponseSize="5mb")
    tracemalloc.start()
    try:
        with pytest.raises(ReplyError, match="MaxResponseSize"):
            ids(con)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("head", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"])
def test_a_trickle_runs_into_the_timeout(api, table, head):
    def trickle(seen):
        with contextlib.suppress(OSError):
            seen.connection.sendall(head)
            for _ in range(200):
                seen.connection.sendall(b" ")
                time.sleep(0.05)
        return HANG_UP

    api.route("/t", trickle)
    with pytest.raises(ApiError, match=r"Timeout \(0.3 s\)"):
        ids(table(Timeout=0.3, MaxRetries=0))


def test_one_connection_serves_one_request_after_another(api, table):
    api.route("/t", pages(5))
    assert ids(table(settings=PAGED, MaxConcurrency=1)) == [1, 2, 3, 4, 5]
    assert len({id(seen.connection) for seen in api.requests}) == 1


def test_a_host_name_is_resolved(api, table):
    api.route("/t", ROWS)
    address = api.url.replace("127.0.0.1", "LocalHost")
    assert ids(table(f"{address}/t")) == [1, 2]
    assert api.requests[0].headers["Host"] == address.lower().removeprefix("http://")


def test_a_link_is_sent_as_given_but_for_what_cannot_go_on_the_wire(api, table):
    api.route("/t", {"rows": [{"id": 1}], "next": f"{api.url}/n/a%2Fb%7e?q=é x&f[a]=%2c,+|#part"})
    api.route("/n/*", {"rows": [{"id": 2}]})
    assert ids(table(settings={"pageurlpath": "/next"})) == [1, 2]
    assert api.calls[1] == "/n/a%2Fb%7e?q=%C3%A9%20x&f[a]=%2c,+%7C"


@pytest.mark.parametrize(("status", "method"), [(301, "GET"), (302, "GET"), (303, "GET"), (307, "POST"), (308, "POST")])
def test_a_redirect_keeps_the_body_only_if_it_keeps_the_method(api, table, status, method):
    api.route("/t", Answer("", status, {"Location": "moved"}))
    api.route("/moved", ROWS)
    assert ids(table(settings={"method": "POST", "ContentType": "application/json", "data": '{"a": 1}'})) == [1, 2]
    assert (api.requests[1].method, api.requests[1].body) == (method, b'{"a": 1}' if method == "POST" else b"")


@pytest.mark.parametrize(("location", "message"), [("/t", "after 10"), ("http://[", "302"), ("", "302")])
def test_a_redirect_that_leads_nowhere_is_an_error(api, table, location, message):
    api.route("/t", Answer("", 302, {"Location": location}))
    with pytest.raises(ApiError, match=message):
        ids(table())


def test_a_redirect_reads_no_local_file(api, table, tmp_path):
    (tmp_path / "rows.json").write_bytes(BODY)
    api.route("/t", Answer("", 302, {"Location": (tmp_path / "rows.json").as_uri()}))
    with pytest.raises(ApiError, match="not an http or https address"):
        ids(table())


def test_the_cache_is_off_by_default_and_expires(api, table):
    api.route("/t", Answer(ROWS, headers={"Set-Cookie": "session=1"}))
    plain, cached = table(), table(CacheTTL=0.5)
    assert [ids(plain), ids(plain), ids(cached), ids(cached)] == [[1, 2]] * 4
    assert len(api.calls) == 3
    time.sleep(0.55)
    assert ids(cached) == [1, 2]
    assert len(api.calls) == 4


def test_the_cache_keeps_no_failure_and_serves_no_other_credentials(api, table):
    api.route("/t", in_turn(Answer("", 400), lambda seen: {"rows": [{"id": len(seen.headers["Authorization"])}]}))
    first, second = (table(CacheTTL=60, AuthScheme="Bearer", Token=token) for token in ("dummy", "dummy-2"))
    with pytest.raises(ApiError):
        ids(first)
    assert [ids(first), ids(second), ids(first)] == [[12], [14], [12]]
    assert len(api.calls) == 3


def test_the_cache_drops_its_oldest_replies_when_full(api, table, monkeypatch):
    monkeypatch.setattr("apivtab.http.cache._CAPACITY", 5000)
    api.route("/t", ROWS)
    con = table("API/t?q={q}", CacheTTL=60, q="a")
    for q in "abcca":
        con.execute("SELECT id FROM t WHERE q = ?", [q]).fetchall()
    assert [seen.query["q"] for seen in api.requests] == list("abca")


@pytest.mark.parametrize(
    "option",
    [
        "Timeout=soon",
        "MaxRetries=-1",
        "MaxConcurrency=0",
        "RateLimit=fast",
        "RateLimit=0/s",
        "MaxResponseSize=big",
        "AllowedOrigins=*",
        "CustomHeaders=nonsense",
        "AuthScheme=NTLM",
        "Proxy=socks5://127.0.0.1:1",
        "SSLServerCert=*",
        "SSLClientKey=key.pem",
    ],
)
def test_a_bad_option_is_named(api, table, option):
    name, _, value = option.partition("=")
    with pytest.raises(OptionError, match=name):
        ids(table(**{name: value}))
    assert api.calls == []


def test_urllib3_never_has_the_address_to_log(api, table, caplog):
    odd = b"HTTP/1.1 200 OK\r\n: no name\r\nConnection: close\r\n\r\n" + BODY
    api.route("/t", lambda seen: seen.connection.sendall(odd) or HANG_UP)
    with caplog.at_level("DEBUG", "urllib3"):
        assert ids(table(AuthScheme="ApiKey", ApiKeyName="k", ApiKey="dummy-key", ApiKeyIn="query")) == [1, 2]
    assert api.calls == ["/t?k=dummy-key"]
    assert "Starting new HTTP connection" in caplog.text
    assert "dummy-key" not in caplog.text

import base64
import collections
import json
import signal
import stat
import threading
import time

import pytest
from auth.issuer import CLIENT_SECRET, Issuer
from auth.tables import PAGED, ROWS, ids, in_turn, pages, table_file
from filelock import FileLock

import apivtab
from apivtab.errors import AuthError, Interrupted
from support.cli import start
from support.server import Answer


@pytest.fixture
def reconnect(profile):
    """Reads one and the same profile through a new connection, as a restarted process would."""
    folder = profile(t=table_file())

    def read(options):
        con = apivtab.connect(folder, options=options)
        try:
            return ids(con)
        finally:
            con.close()

    return read


def test_twenty_tables_cost_one_token_call_and_connecting_costs_none(api, connect):
    issuer = Issuer(api)
    con = connect(options={**issuer.options, "Scope": "read all"}, **{f"t{n}": table_file() for n in range(20)})
    assert api.calls == []
    assert [ids(con, f"t{n}") for n in range(20)] == [[1, 2]] * 20
    assert issuer.forms == [{"grant_type": "client_credentials", "scope": "read all"}]


@pytest.mark.parametrize("grant", ["options", "refreshing"])
@pytest.mark.parametrize("page", ["3", "25"])
def test_a_401_in_a_scan_costs_one_refresh(api, table, grant, page):
    def expire(seen):
        if seen.query["page"] == page and issuer.issued == 1:
            issuer.access = None
            return Answer("", 401)
        return pages(40)(seen)

    issuer = Issuer(api, expire, expires_in=3600)
    assert ids(table(settings=PAGED, **getattr(issuer, grant))) == list(range(1, 41))
    assert len(issuer.forms) == 2


def test_a_scan_outlasts_tokens_that_die_early_again_and_again(api, table):
    def wear(seen):
        if int(seen.query["page"]) % 20 == 0:
            issuer.access = None
        return pages(100)(seen)

    issuer = Issuer(api, wear, expires_in=3600)
    assert ids(table(settings=PAGED, **issuer.refreshing)) == list(range(1, 101))
    assert len(issuer.forms) <= 6


def test_a_token_is_renewed_before_it_expires_even_between_retries(api, table):
    issuer = Issuer(api, in_turn(Answer("", 429, {"Retry-After": "0.85"}), ROWS), expires_in="1")
    assert ids(table(**issuer.options)) == [1, 2]
    assert api.calls == ["/token", "/t", "/token", "/t"]


def test_a_new_token_that_is_refused_too_is_an_error(api, table):
    issuer = Issuer(api, Answer({"message": "not for you"}, 401))
    with pytest.raises(AuthError, match=r"not for you.*AuthScheme=OAuth"):
        ids(table(**issuer.options))
    assert api.calls == ["/token", "/t", "/token", "/t"]


def test_the_secret_goes_in_the_body_if_the_header_is_refused_and_that_is_remembered(api, table):
    issuer = Issuer(api)
    issuer.reads_header = False
    con = table(**issuer.options)
    ids(con)
    issuer.access = None
    assert ids(con) == [1, 2]
    assert ["client_secret" in form for form in issuer.forms] == [False, True, True]


def test_a_server_that_does_not_decode_the_clients_header_is_served_too(api, table):
    issuer = Issuer(api)
    plain = f"Basic {base64.b64encode(f'reports:{CLIENT_SECRET}'.encode()).decode()}"
    api.route("/token", lambda seen: issuer.token(seen) if seen.headers["Authorization"] == plain else Answer("", 401))
    assert ids(table(**issuer.options)) == [1, 2]


def test_a_token_call_is_retried_and_may_answer_with_a_form(api, table):
    issuer = Issuer(api)
    issuer.access = "dummy-access"
    api.route("/token", in_turn(Answer("", 503), "access_token=dummy-access&token_type=bearer"))
    assert ids(table(**issuer.options)) == [1, 2]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Answer({"error": "invalid_client"}, 401), "invalid_client.*OAuthClientSecret"),
        ({"error": "invalid_scope", "error_description": "no such scope"}, "no such scope"),
        ("<html>Sign in</html>", "no access_token.*OAuthAccessTokenURL"),
        (Answer("", 404), "404.*OAuthAccessTokenURL"),
        ({"access_token": "a\r\nX-Injected: 1"}, "line break"),
    ],
)
def test_a_failed_token_call_says_why(api, table, reply, message):
    issuer = Issuer(api)
    api.route("/token", reply)
    with pytest.raises(AuthError, match=message):
        ids(table(**issuer.options))
    assert set(api.calls) == {"/token"}


def test_a_rotated_refresh_token_is_saved_before_use_and_beats_the_option(api, reconnect, tmp_path):
    file = tmp_path / "new folder" / "tokens.json"
    issuer = Issuer(api, lambda _: ROWS if issuer.refresh in file.read_text() else Answer("not saved", 400))
    for _ in range(3):
        assert reconnect({**issuer.refreshing, "OAuthSettingsLocation": file}) == [1, 2]
        issuer.access = None
    assert [form["refresh_token"] for form in issuer.forms] == [f"dummy-refresh-{n}" for n in range(3)]
    assert json.loads(file.read_text())["version"] == 1
    assert {stat.S_IMODE(each.stat().st_mode) for each in file.parent.iterdir()} == {0o600}


def test_a_stored_access_token_is_reused_and_a_new_option_replaces_a_dead_grant(api, reconnect):
    issuer = Issuer(api)
    assert reconnect(issuer.refreshing) == reconnect(issuer.refreshing) == [1, 2]
    assert len(issuer.forms) == 1
    issuer.access, issuer.refresh = None, "dummy-granted-anew"
    with pytest.raises(AuthError, match=r"invalid_grant: \*\*\* is spent.*apivtab login"):
        reconnect(issuer.refreshing)
    assert reconnect({**issuer.refreshing, "OAuthRefreshToken": "dummy-granted-anew"}) == [1, 2]


def test_a_shared_client_token_is_not_served_to_a_wrong_secret(api, reconnect, tmp_path):
    issuer = Issuer(api)
    options = {**issuer.options, "OAuthSettingsLocation": tmp_path / "tokens.json"}
    assert reconnect(options) == reconnect(options) == [1, 2]
    assert len(issuer.forms) == 1
    with pytest.raises(AuthError, match="invalid_client"):
        reconnect({**options, "OAuthClientSecret": "dummy-wrong"})


def test_an_interrupt_does_not_lose_a_refresh_in_flight(api, table):
    issuer, gone = Issuer(api), threading.Event()
    con = table(**issuer.refreshing)

    def slow(seen):
        reply = issuer.token(seen)
        con.interrupt()
        gone.wait(5)
        return reply

    api.route("/token", in_turn(slow, issuer.token))
    with pytest.raises(Interrupted):
        ids(con)
    time.sleep(0.1)
    gone.set()
    assert ids(con) == [1, 2]
    assert len(issuer.forms) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("my notes", "damaged"), ('{"version": 1, "name": "app"}', "damaged"), ('{"version": 2}', "format version 2")],
)
def test_a_file_that_is_not_ours_is_left_alone_and_no_token_is_spent(api, table, tmp_path, text, message):
    issuer, file = Issuer(api), tmp_path / "tokens.json"
    file.write_text(text)
    with pytest.raises(AuthError, match=message):
        ids(table(**issuer.refreshing, OAuthSettingsLocation=file))
    assert (file.read_text(), api.calls) == (text, [])


def test_no_token_is_spent_if_its_successor_cannot_be_saved(api, table, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AuthError, match="cannot keep credentials"):
        ids(table(**Issuer(api).refreshing, OAuthSettingsLocation=tmp_path / "file" / "tokens.json"))
    assert api.calls == []


def test_the_token_reply_may_name_the_apis_origin(api, start_api, table):
    instance, other = start_api(), start_api()
    issuer = Issuer(api, {"rows": [{"id": 1}], "next": f"{other.url}/t"}, instance_url=instance.url, docs=other.url)
    instance.route("/t", issuer.guarded)
    other.route("/t", {"rows": [{"id": 2}]})
    assert ids(table("[_auth.instance_url]/t", {"pageurlpath": "/next"}, **issuer.refreshing)) == [1, 2]
    assert "Authorization" not in other.requests[0].headers


def test_custom_headers_reach_a_token_endpoint_only_at_the_apis_origin(api, start_api, table):
    provider = start_api()
    issuer = Issuer(provider)
    api.route("/t", issuer.guarded)
    ids(table(**issuer.options, CustomHeaders="X-Key: dummy-key"))
    ids(table(f"{provider.url}/t", **issuer.options, CustomHeaders="X-Key: dummy-key"))
    assert [seen.headers["X-Key"] for seen in provider.requests if seen.path == "/token"] == [None, "dummy-key"]


def test_a_token_call_follows_a_redirect_only_within_its_origin(api, start_api, table):
    other, issuer = start_api(), Issuer(api)
    options = issuer.options | {"OAuthAccessTokenURL": f"{api.url}/old"}
    api.route("/old", Answer("", 307, {"Location": "/token"}))
    assert ids(table(**options)) == [1, 2]
    api.route("/old", Answer("", 307, {"Location": f"{other.url}/token?code=dummy"}))
    with pytest.raises(AuthError, match=rf"/old redirects to {other.url}/token \(HTTP 307"):
        ids(table(**options))
    assert other.calls == []


def test_further_parameters_reach_an_endpoint_that_validates_its_form(api, table):
    issuer = Issuer(api)
    issuer.reads_header = False
    api.route("/token", in_turn(Answer({"detail": [{"loc": ["body", "client_id"]}]}, 422), issuer.token))
    assert ids(table(**issuer.options, OAuthParams="audience=https://api.example.com/&a=b c")) == [1, 2]
    assert issuer.forms[0].items() >= {"audience": "https://api.example.com/", "a": "b c"}.items()


def test_ctrl_c_does_not_wait_for_a_refresh_that_hangs(api, profile):
    issuer, asked, over = Issuer(api), threading.Event(), threading.Event()
    api.route("/token", lambda _: asked.set() or over.wait(30) or {})
    options = [f"-o{name}={value}" for name, value in issuer.refreshing.items()]
    with start("query", "-p", profile(t=table_file()), *options, "SELECT id FROM t") as query:
        try:
            assert asked.wait(20)
            query.send_signal(signal.SIGINT)
            assert query.communicate(timeout=2.5) == ("", "")
        finally:
            over.set()
    assert query.returncode == 130


@pytest.mark.parametrize("uses", [1, 3])
def test_a_concurrent_scan_outlasts_tokens_that_serve_few_requests(api, table, uses):
    issuer, served = Issuer(api), collections.Counter()

    def limited(seen):
        with issuer.lock:
            served[token := seen.headers["Authorization"]] += 1
            if served[token] > uses:
                return Answer("", 401)
        time.sleep(0.003)
        return pages(40)(seen)

    api.route("/t", limited)
    assert ids(table(settings=PAGED, **issuer.options)) == list(range(1, 41))


def test_access_that_is_revoked_in_a_concurrent_scan_costs_few_token_calls(api, table):
    issuer = Issuer(api)
    refusal = Answer("", 401, {"WWW-Authenticate": 'Bearer error="invalid_token", error_description="revoked"'})
    api.route("/t", lambda seen: pages(60)(seen) if int(seen.query.get("page", 1)) < 20 else refusal)
    with pytest.raises(AuthError, match="invalid_token: revoked"):
        ids(table(settings=PAGED, **issuer.options))
    assert issuer.issued <= 8


def test_a_wait_for_the_token_files_lock_is_announced(api, table, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("apivtab.http.auth.store._QUIET_POLLS", 1)
    file = tmp_path / "tokens.json"
    held = FileLock(f"{file}.lock", thread_local=False)
    held.acquire()
    caplog.handler.addFilter(lambda _: held.release() or True)
    try:
        assert ids(table(**Issuer(api).refreshing, OAuthSettingsLocation=file)) == [1, 2]
    finally:
        caplog.handler.filters.clear()
    assert "waiting for another process" in caplog.text

import pytest
from bundled.checks import TOKEN, as_on_a_copy, column, moment, page_of

import apivtab
from support.docs import example
from support.server import Answer

CHANNELS = [
    {"id": f"C{n}", "name": f"room{n}", "is_private": n > 3, "is_archived": n == 1, "is_member": n == 0}
    for n in range(10)
]
MESSAGES = [
    {"ts": f"{moment(n).timestamp():.0f}.000200", "text": f"m{n}", **({"reply_count": 1} if n == 5 else {})}
    for n in range(9, 0, -1)
]


def method(seen):
    query, name = seen.query, seen.path.removeprefix("/api/")
    if seen.headers["Authorization"] != f"Bearer {TOKEN}":
        return {"ok": False, "error": "invalid_auth"}
    if query.get("channel", "C0") != "C0":
        return {"ok": False, "error": "not_in_channel"}
    oldest, latest = float(query.get("oldest", 0)), float(query.get("latest", "inf"))
    key, records = {
        "conversations.list": ("channels", CHANNELS),
        "conversations.history": ("messages", [m for m in MESSAGES if oldest < float(m["ts"]) < latest]),
        "conversations.replies": ("messages", [*(m for m in MESSAGES if m["ts"] == query.get("ts")), {"text": "re"}]),
        "users.list": ("members", [{"id": "U1", "deleted": True, "profile": {"real_name": "Ada"}}]),
    }[name]
    page, following = page_of(records, query.get("cursor", "").rstrip("="))
    reply = {"ok": True, "response_metadata": {"next_cursor": f"{following}=" if following else ""}}
    if key == "messages":
        return {"ok": True, key: page, "has_more": bool(following)} | (reply if following else {})
    # Slack filters after it has paged.
    return reply | {key: [r for r in page if "private" in query.get("types", "") or not r.get("is_private")]}


@pytest.fixture
def slack(api, bundled):
    api.route("/api/*", method)
    return bundled("slack", f"{api.url}/api", Token=TOKEN)


def test_private_and_archived_channels_are_there(slack):
    assert slack.execute("SELECT count(*), sum(is_private), sum(is_archived) FROM channels").fetchall() == [(10, 6, 1)]
    assert slack.execute("SELECT real_name, deleted FROM users").fetchall() == [("Ada", 1)]


def test_an_empty_page_with_a_cursor_is_not_the_end(slack, api):
    assert column(slack, "SELECT count(*) FROM channels('public_channel')") == [4]
    assert [seen.query.get("cursor") for seen in api.requests] == [None, "4=", "8="]


def test_ts_stays_exact_and_is_a_time_too(slack):
    rows = slack.execute("SELECT ts, sent_at FROM messages('C0')").fetchall()
    assert (len(rows), rows[-1]) == (9, ("1577840400.000200", "2020-01-01 01:00:00"))


def test_a_period_is_pushed_down_with_its_ends(slack, api):
    rest = "WHERE sent_at BETWEEN '2020-01-01 02:00:00' AND '2020-01-01 04:00:00'"
    (seen,) = as_on_a_copy(slack, api, "messages('C0')", rest)
    assert (seen.query["oldest"], seen.query["latest"]) == ("1577843999", "1577851201")


def test_a_failure_inside_a_200_is_an_error(slack, bundled, api):
    with pytest.raises(apivtab.ApiError, match="not_in_channel"):
        column(slack, "SELECT * FROM messages('C1')")
    with pytest.raises(apivtab.ApiError, match="invalid_auth"):
        column(bundled("slack", f"{api.url}/api", Token="dummy-wrong"), "SELECT * FROM channels")


def test_a_rate_limit_is_waited_for(slack, api):
    refusal = Answer({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": 0})
    api.route("/api/*", lambda seen: refusal if len(api.requests) == 2 else method(seen))
    assert column(slack, "SELECT count(*) FROM channels") == [10]


def test_the_manuals_example(slack):
    assert slack.execute(example("profiles.md", "Slack", "sql")).fetchall() == [("room0", "m5"), ("room0", "re")]

"""Where options come from, and local files."""

import pytest

import apivtab
from apivtab.scan.source import Source
from apivtab.values.urls import origin_of
from support.profiles import rsd
from support.scripts import column_names, rows, values

ECHO = rsd("id", URI="API/t?a={a}&b={b}&c=[_connection.C]")


@pytest.fixture(autouse=True)
def one_row(api):
    api.route("/t", [{"id": 1}])


def test_later_sources_win(api, connect, monkeypatch):
    monkeypatch.setenv("APIVTAB_SAMPLE_B", "environment ${HOME}")
    monkeypatch.setenv("APIVTAB_SAMPLE_C", "environment")
    monkeypatch.setenv("APIVTAB_OTHER_A", "another profile's")
    monkeypatch.setenv("WHO", "caller;a=1")
    rows(connect("c=${WHO}", t=ECHO, **{"profile.toml": '[options]\nA = "${HOME}"\nb = 2\nc = 3'}))
    assert api.requests[0].query == {"a": "${HOME}", "b": "environment ${HOME}", "c": "caller;a=1"}


@pytest.mark.parametrize(
    "options",
    [
        " A = 1,2 ; b='x;y';c=true;",
        {"a": [1, 2], "B": "x;y", "c": True},
        {"Other": 'a=1,2;b="x;y";c=no', "c": "true"},
        {"Other": {"a": "1,2"}, "ProfileSettings": "b='x;y';c=true"},
    ],
)
def test_the_spellings_of_options(api, connect, options):
    rows(connect(options, t=ECHO))
    assert api.requests[0].query == {"a": "1,2", "b": "x;y", "c": "true"}


@pytest.mark.parametrize(
    "options",
    [
        {"CustomUrlParams": "k=a%26b&fixed=2", "CustomHeaders": "X-A: 1\nAccept: text/x"},
        {"CustomUrlParams": {"k": "a&b"}, "CustomHeaders": {"X-A": 1, "Accept": "text/x"}},
    ],
)
def test_custom_parameters_and_headers(api, connect, options):
    rows(connect(options, t=rsd("id", URI="API/t?fixed=1")))
    (seen,) = api.requests
    assert (seen.target, seen.headers["X-A"], seen.headers.get_all("Accept")) == ("/t?fixed=1&k=a%26b", "1", ["text/x"])


def test_options_stand_in_for_settings(api, connect):
    api.route("/t", {"a": [{"id": 1}], "b": [{"id": 2}]})
    options = {"URI": api.url + "/t?q={q}", "Method": "post", "Body": '{"q": {q}}', "q": 'x"', "XPath": "/b"}
    assert values(connect(options | {"ContentType": "application/vnd.a+json"}, t=rsd("id"))) == ["2"]
    (seen,) = api.requests
    assert (seen.method, seen.query, seen.json) == ("POST", {"q": 'x"'}, {"q": 'x"'})
    assert seen.headers["Content-Type"] == "application/vnd.a+json"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("a=1;oops", "character 5"),
        ({"a": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE"),
        ({"RefDate": "yesterday"}, "RefDate must be a date"),
        ({"a": b"bytes"}, "option a must be text"),
        ({"URI": "http://127.0.0.1/\0"}, "option uri must be text"),
        ("other=" * 999, "nested"),
        (["a"], "must be a mapping"),
    ],
    ids=range(7),
)
def test_bad_options(connect, options, message):
    with pytest.raises(apivtab.Error, match=message):
        connect(options, t=ECHO)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[options]\na = b", "profile.toml:2: this is not valid TOML"),
        ("\n[option]\na = 1", 'profile.toml:2: .*Did you mean "options"'),
        ('[options]\nApiKey = "abcdef"', "profile.toml:2: apikey is a secret.*APIVTAB_SAMPLE_APIKEY"),
        ('secrets = "a"', "profile.toml:1: secrets must be a list"),
    ],
)
def test_a_bad_manifest(connect, text, message):
    with pytest.raises(apivtab.Error, match=message):
        connect(t=ECHO, **{"profile.toml": text})


def test_a_manifest_says_what_is_secret(connect):
    manifest = '\ufeffsecrets = ["A"]\r\npublic = ["sort_key"]\r\n[Options]\r\nsort_key = "id"\r\n'
    con = connect({"a": "abcdef"}, t=rsd("id", URI="API/t?a={a}&s={sort_key}"), **{"profile.toml": manifest})
    assert column_names(con) == ["id", "sort_key"]


@pytest.mark.parametrize("held", [("TOKEN", "abcdef"), ("PROXY", "http://ada:abcdef@127.0.0.1:1")])
@pytest.mark.parametrize("option", ["host", "AllowedOrigins", "AuthScheme", "ApiKeyName", "AuthRouteBody", "Body"])
def test_sql_cannot_move_a_credential_of_the_environment(profile, monkeypatch, held, option):
    monkeypatch.setenv(f"APIVTAB_SAMPLE_{held[0]}", held[1])
    with pytest.raises(apivtab.Error, match=f"{option.lower()}, given in SQL"):
        Source(profile(t=rsd("id", URI="http://{host}/t")), {option: "x"}, from_sql=True)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("data/a.json", "private.json"):
        (tmp_path / name).write_text('[{"id": 1}]')
    return tmp_path


def test_the_operator_may_name_any_file(connect, outside):
    for uri in (outside / "private.json", (outside / "private.json").as_uri()):
        assert values(connect({"URI": uri}, t=rsd("id"))) == ["1"]
    assert values(connect({"dir": outside / "data"}, t=rsd("id", URI="{dir}/a.json"))) == ["1"]


@pytest.mark.parametrize(
    "uri",
    [
        "ROOT/private.json",
        "file://ROOT/private.json",
        "../../private.json",
        "ROOT/{name}.json",
        "{dir}/../private.json",
        "[_connection.name | replace(private, 'ROOT/private.json')]",
    ],
)
def test_a_profile_names_no_file_outside_its_folder(connect, outside, uri):
    con = connect({"dir": outside / "data", "name": "private"}, t=rsd("id", URI=uri.replace("ROOT", str(outside))))
    with pytest.raises(apivtab.Error, match="outside the profile"):
        rows(con)


def test_sql_names_no_file(connect):
    con = connect(t=rsd("id", '<input name="x"/>', URI="a{x}.json"), **{"ab.json": "[{}]"})
    with pytest.raises(apivtab.Error, match="cannot name a local file"):
        rows(con, "SELECT * FROM t('b')")


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("HTTPS://Example.COM/a", "https://example.com:443"),
        ("http://a:b@c@example.com:81?x", "http://example.com:81"),
        ("http://example.com\\@example.org/", "http://example.com:80"),
        ("http://example.com#@example.org/", "http://example.com:80"),
        ("http://[::1]:8/", "http://[::1]:8"),
        ("http://bücher.example/", "http://xn--bcher-kva.example:80"),
        *(
            (url, None)
            for url in ("ftp://example.com", "http://", "http://a b/", "http://a:99999", "http://a:b", "a/b")
        ),
    ],
)
def test_origins(url, origin):
    assert origin_of(url) == origin


def test_an_option_relaxes_an_error_for_a_file_that_does_not(api, connect):
    api.route("/t", lambda seen: {"items": [{"id": 1}]} if seen.query["start"] == "1" else {"kind": "search"})
    settings = {"URI": "API/t", "RepeatElement": "/items/", "pageoffsetparam": "start;1"}
    lax = {"OnMissingRows": "empty"}
    assert values(connect(t=rsd("id:integer", **settings), options=lax)) == [1]
    for own, options in (({}, {}), ({"onmissingrows": "error"}, lax)):
        with pytest.raises(apivtab.ReplyError, match="onmissingrows"):
            values(connect(t=rsd("id:integer", **settings, **own), options=options))

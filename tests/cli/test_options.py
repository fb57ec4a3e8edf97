import pytest

from support.cli import run
from support.profiles import rsd


@pytest.fixture
def echo(api, profile):
    """Makes profiles whose one table shows the `tag` option that they were given."""
    api.route("/echo", lambda seen: [{"got": seen.query.get("tag")}])
    return lambda table="t": profile(**{table: rsd("got", URI="API/echo?tag={tag}")})


def got(*args, tables, env=None):
    sql = " UNION ALL ".join(f"SELECT got FROM {table}" for table in tables)
    return [row["got"] for row in run("query", *args, "--format", "json", sql, env=env).json]


@pytest.mark.parametrize(
    ("options", "value"),
    [
        (["tag=a=1;b=2"], "a=1;b=2"),
        (["tag=first", "TAG=second", " tag =last"], "last"),
        (["Other=x=1;tag=inner"], "inner"),
        (["tag=${SOURCE}"], "expanded"),
        (["sample.tag=by the folder's name"], "by the folder's name"),
    ],
)
def test_an_options_value_arrives_whole(echo, options, value):
    args = [part for option in options for part in ("-o", option)]
    assert got("-p", echo(), *args, tables=["t"], env={"SOURCE": "expanded"}) == [value]


def test_each_option_reaches_one_profile(echo):
    profiles = ["-p", f"a={echo()}", "-p", echo("u"), "-p", f"b={echo()}", "-p", f"c={echo()}"]
    options = ["-o", "A.tag=1", "-o", "tag=2", "-o", "b.tag=3"]
    assert got(*profiles, *options, tables=["a.t", "u", "b.t", "c.t"]) == ["1", "2", "3", None]


def test_a_lone_named_profile_needs_no_prefix(echo):
    assert got("-p", f"a={echo()}", "-o", "tag=1", tables=["a.t"]) == ["1"]


def test_a_folder_may_have_an_equals_sign_in_its_name(echo, tmp_path, monkeypatch):
    echo().rename(tmp_path / "env=prod")
    monkeypatch.chdir(tmp_path)
    assert got("-p", "env=prod", tables=["t"]) == [None]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-p", "a=generic", "-p", "b=generic", "-o", "Token=dummy-secret"], "-o a.token=... or -o b.token=..."),
        (["-p", "generic", "-p", "exchangerates", "-o", "Token=dummy-secret"], "-o generic.token=..."),
        (["-p", "generic", "-p", "gh=generic", "-o", "hg.Token=dummy-secret"], "-o gh.token=..."),
        (["-p", "generic", "-o", "a=1", "-o", "Token:dummy-secret"], "-o number 2"),
        (["--db", ":memory:", "-o", "Token=dummy-secret"], "Name the profile with -p"),
    ],
)
def test_an_option_with_no_clear_owner_is_refused_and_not_quoted(args, message):
    ran = run("query", *args, "SELECT 1")
    assert ran.code == 2 and message in ran.err and "dummy-secret" not in ran.err

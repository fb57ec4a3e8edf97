import base64
import contextlib
import html
import json
import logging
import os
import re
import traceback
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from auth.tables import ROWS, header, ids, table_file

import apivtab
from apivtab.errors import AuthError
from apivtab.values.secrets import Secrets
from support.cli import run
from support.profiles import rsd
from support.server import HANG_UP, Answer

# Every spelling that escapes only punctuation still holds the two halves.
HALVES = ("Zq7plantedX", "Wv9dummyKj")
SECRET = "/+ &".join(HALVES)
PLAIN = "".join(HALVES)
ISSUED = {"access_token": SECRET, "token_type": "bearer"}

OAUTH = {"AuthScheme": "OAuth", "OAuthClientId": "app", "OAuthClientSecret": "none", "OAuthAccessTokenURL": "API/token"}
AWS = {"AuthScheme": "AwsSigV4", "AwsService": "s3", "AwsAccessKey": "AKID", "AwsSecretKey": "dummy"}
ROUTE = {"AuthScheme": "Route", "AuthRouteURI": "API/t", "AuthRouteTokenPath": "/access_token"}
# Where a secret can be given: (options, the file's settings).
PLACES = {
    "Basic": ({"AuthScheme": "Basic", "User": "ada", "Password": SECRET}, {}),
    "Basic, as the user": ({"AuthScheme": "Basic", "User": SECRET, "Password": "X"}, {}),
    "Digest": ({"AuthScheme": "Digest", "User": "ada", "Password": SECRET}, {}),
    "Bearer": ({"AuthScheme": "Bearer", "Token": SECRET}, {}),
    "key in a header": ({"AuthScheme": "ApiKey", "ApiKeyName": "X-K", "ApiKey": SECRET}, {}),
    "key in the query": ({"AuthScheme": "ApiKey", "ApiKeyName": "k", "ApiKeyIn": "query", "ApiKey": SECRET}, {}),
    "client secret": ({**OAUTH, "OAuthAccessTokenURL": "API/t", "OAuthClientSecret": SECRET}, {}),
    "refresh token": ({**OAUTH, "OAuthAccessTokenURL": "API/t", "OAuthRefreshToken": SECRET}, {}),
    "issued token": (OAUTH, {}),
    "AWS session": ({**AWS, "AwsSessionToken": SECRET}, {}),
    "AWS key": ({**AWS, "AwsSecretKey": SECRET}, {}),
    "route option": ({**ROUTE, "AuthRouteBody": '{"p": "{pin}"}', "pin": SECRET}, {}),
    "route body": ({**ROUTE, "AuthRouteBody": json.dumps({"password": SECRET})}, {}),
    "route token": ({**ROUTE, "AuthRouteURI": "API/token"}, {}),
    "CustomHeaders": ({"CustomHeaders": f"X-A: 1\nX-B: {SECRET}"}, {}),
    "CustomUrlParams": ({"CustomUrlParams": f"a=1&api_key={quote_plus(SECRET)}"}, {}),
    "proxy": ({"Proxy": "API/", "ProxyUser": "ada", "ProxyPassword": SECRET}, {}),
    "Other": ({"Other": f"apikey={SECRET}"}, {"uri": "API/t?k=[_connection.apikey]"}),
    "script's header": ({"pin": SECRET}, header("X-Pin", "[_connection.pin]")),
    "script's body": ({"token": SECRET}, {"method": "POST", "ContentType": "application/json", "data": '["{token}"]'}),
}


def echo(seen):
    sent = f"{seen.target} {' '.join(seen.headers.values()[3:])} {seen.body.decode()}"
    known = SECRET if HALVES[0] in sent else ""
    with contextlib.suppress(ValueError):
        known += base64.b64decode(seen.headers.get("Authorization", "")[6:], validate=True).decode()
    return f"{known} {base64.b64encode(known.encode()).decode()} {quote(known)} {sent}"


def wire(text):
    return lambda seen: seen.connection.sendall(text.format(echo(seen)).encode()) or HANG_UP


FAILURES = [
    lambda seen: Answer({"message": echo(seen)}, 400),
    lambda seen: Answer({"error": "invalid_grant", "error_description": echo(seen)}, 401),
    lambda seen: Answer(f"<html><body>{html.escape(echo(seen))}</body></html>", 403),
    lambda seen: Answer("x" * 290 + echo(seen), 500),
    lambda seen: Answer(echo(seen), 429, {"Retry-After": "0"}),
    lambda seen: Answer({"errors": [{"message": echo(seen)}]}),
    lambda seen: Answer({"other": echo(seen)}),
    lambda seen: Answer(echo(seen)),
    lambda seen: Answer(echo(seen), cut=len(echo(seen)) - 1),
    lambda seen: Answer("", 302, {"Location": f"/t?again={quote(echo(seen)) if 'again' not in seen.query else ''}"}),
    lambda seen: Answer("", 302, {"Location": f"ftp://127.0.0.1/{quote(echo(seen))}"}),
    lambda seen: Answer(
        {"rows": [{"id": 1}]},
        headers={"Link": f'</t?again={quote(echo(seen)) if "again" not in seen.query else ""}>; rel="next"'},
    ),
    wire("{}\r\n\r\n"),
    wire("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{}\r\n"),
    wire("HTTP/1.1 400 No\r\n {}\r\nContent-Length: 0\r\n\r\n"),
    HANG_UP,
]


def chain(error):
    while error:
        yield "".join(traceback.format_exception(error)) + repr(error) + repr(vars(error))
        error = error.__cause__ or error.__context__


def assert_clean(text):
    inside_base64 = [base64.b64encode(half.encode()[start:][:6]).decode() for half in HALVES for start in range(3)]
    assert [line for line in text.splitlines() if any(part in line for part in (*HALVES, *inside_base64))] == []


@pytest.mark.parametrize("place", PLACES)
def test_a_planted_secret_shows_up_nowhere(api, profile, caplog, tmp_path, place):
    caplog.set_level(logging.DEBUG)
    options, settings = PLACES[place]
    options = {name: value.replace("API/", f"{api.url}/") for name, value in options.items()}
    options |= {"MaxRetries": 1, "RetryWaitTime": 0, "CacheTTL": 5}
    folder = profile(t=table_file(**settings))
    api.route("/token", ISSUED)
    shown = []
    for failure in FAILURES:
        api.route("/t", failure)
        with contextlib.closing(apivtab.connect(folder, options=options, database=tmp_path / "local.db")) as con:
            with pytest.raises(apivtab.Error) as caught:
                ids(con)
            shown += chain(caught.value)
    api.route("/t", FAILURES[0])
    arguments = ["-p", folder, *(word for pair in options.items() for word in ("-o", "{}={}".format(*pair)))]
    for command in (["query", "-v", "SELECT * FROM t"], ["query", "--explain", "SELECT * FROM t"], ["tables"]):
        ran = run(*command, *arguments)
        shown += [ran.out, ran.err]
    assert "HTTP 400" in shown[-5]
    files = [file for root in (tmp_path, Path(os.environ["HOME"])) for file in root.rglob("*") if file.is_file()]
    assert_clean("\n".join([*shown, caplog.text, *(file.read_text(errors="replace") for file in files)]))


@pytest.mark.parametrize("way", ["redirect", "next link", "SQL"])
@pytest.mark.parametrize("place", sorted(set(PLACES) - {"proxy"}))
def test_another_origin_gets_no_credential(api, start_api, connect, place, way):
    other = start_api()
    options, settings = PLACES[place]
    options = {name: "API/token" if value == "API/t" else value for name, value in options.items()}
    options = {name: value.replace("API/", f"{api.url}/") for name, value in options.items()}
    api.route("/token", ISSUED)
    moved = {"Location": f"{other.url}/t"} if way == "redirect" else {"Link": f'<{other.url}/t>; rel="next"'}
    api.route("/t", Answer(ROWS, 307 if way == "redirect" else 200, {**moved, "Set-Cookie": "session=dummy"}))
    other.route("/t", {"rows": [{"id": 3}]})
    given = {name: value for name, value in settings.items() if name != "uri"}
    con = connect(t=table_file(**settings), u=table_file("{at}", '<input name="at"/>', **given), options=options)
    try:
        rows = con.execute("SELECT id FROM u(?)", [f"{other.url}/t"]).fetchall() if way == "SQL" else ids(con)
        assert rows[-1] in (3, (3,))
    except apivtab.Error:
        assert place == "script's body"
    for seen in other.requests:
        assert set(seen.headers) <= {
            "Host",
            "User-Agent",
            "Accept",
            "Accept-Encoding",
            "Content-Type",
            "Content-Length",
        }
        assert (seen.target.removesuffix("?a=1" if way == "SQL" else ""), seen.body) == ("/t", b"")


def test_a_redirect_within_the_origin_or_to_an_allowed_one_keeps_the_credential(api, start_api, table):
    other = start_api()
    api.route("/t", Answer("", 302, {"Location": "/moved", "Set-Cookie": "session=dummy"}))
    api.route("/moved", Answer("", 302, {"Location": f"{other.url}/t"}))
    other.route("/t", lambda seen: ROWS if seen.headers["X-Key"] else Answer("", 401))
    options = {"AuthScheme": "ApiKey", "ApiKeyName": "X-Key", "ApiKey": SECRET}
    assert ids(table(AllowedOrigins=f"https://example.com, {other.url}/", **options)) == [1, 2]
    assert [(seen.headers["X-Key"], seen.headers["Cookie"]) for seen in (*api.requests, *other.requests)] == [
        (SECRET, None),
        (SECRET, "session=dummy"),
        (SECRET, None),
    ]
    with pytest.raises(AuthError, match=f"withheld.*{other.url}.*AllowedOrigins"):
        ids(table(**options))


def test_a_key_that_the_server_copies_into_an_address_goes_to_no_other_origin(api, start_api, table):
    other = start_api()
    other.route("/t", ROWS)
    options = PLACES["key in the query"][0]
    api.route("/t", lambda seen: Answer("", 302, {"Location": f"{other.url}{seen.target}"}))
    assert ids(table("API/t?a=1", **options)) == [1, 2]
    api.route("/t", Answer("", 302, {"Location": f"{other.url}/t?copy={quote_plus(SECRET)}"}))
    with pytest.raises(AuthError, match="holds a secret"):
        ids(table(**options))
    assert other.calls == ["/t?a=1"]


def test_a_password_in_an_address_is_sent_as_basic_and_never_shown(api, table):
    api.route("/t", lambda seen: Answer(echo(seen), 400))
    with pytest.raises(apivtab.Error) as caught:
        ids(table(f"{api.url.replace('//', f'//ada:{quote_plus(SECRET)}@')}/t"))
    assert api.requests[0].headers["Authorization"].startswith("Basic ")
    assert_clean("".join(chain(caught.value)))


@pytest.mark.parametrize(
    "wrong", [{"AuthScheme": "Baerer"}, {"AuthScheme": "Bearer", "Token": f"{SECRET}\nX: 1"}, {"CustomHeaders": SECRET}]
)
def test_a_wrong_option_is_reported_without_the_secret(table, wrong):
    with pytest.raises(apivtab.Error, match=r"AuthScheme|Authorization|CustomHeaders") as caught:
        ids(table(**{"Token": SECRET, **wrong}))
    assert_clean("".join(chain(caught.value)))


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        json.dumps,
        html.escape,
        quote,
        quote_plus,
        lambda text: quote(quote_plus(text, safe="'")),
        lambda text: json.dumps(json.dumps(text)),
        lambda text: json.dumps(text).replace("/", "\\/").replace("<", "\\u003C"),
        lambda text: text.replace("'", "&#39;").replace('"', "&quot;"),
        lambda text: " ".join(text.split()),
        *(lambda text, n=n: base64.b64encode(b"ab:"[:n] + text.encode() + b"!").decode() for n in range(3)),
    ],
)
def test_each_spelling_of_a_secret_is_masked(spell):
    secret, secrets = "é'\"<\\/+  \U0001f511".join(HALVES), Secrets()
    secrets.add(secret)
    assert secrets.found_in(spell(secret))
    assert_clean(secrets.redact(spell(secret)))
    assert secrets.redact(spell(HALVES[0])) == spell(HALVES[0])


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({}, header("X-Auth", PLAIN)),
        ({}, {"paramname#1": "api_key", "paramvalue#1": PLAIN}),
        ({}, {"method": "POST", "data": f"<login><password>{PLAIN}</password></login>"}),
        ({"Method": "POST", "Body": json.dumps({"password": PLAIN})}, {}),
        ({"URI": f"API/t?user_key={PLAIN}"}, {"uri": ""}),
        ({"URI": f"API/t?sv=1&sig={PLAIN}"}, {"uri": ""}),
        ({"URI": f"http://{PLAIN}@HOST/t"}, {"uri": ""}),
        ({"URI": f"http://ada@example.com:{PLAIN}@HOST/t"}, {"uri": ""}),
        ({"CustomUrlParams": f"appid={PLAIN}"}, {}),
        ({"passphrase": PLAIN}, {"uri": "API/t?p={passphrase}"}),
    ],
)
def test_a_credential_that_is_written_out_is_masked(api, profile, options, settings):
    api.route("/t", lambda seen: Answer({"message": f"{PLAIN} is not known"}, 400))
    text = rsd("id:integer", RepeatElement="/rows") if settings.get("uri") == "" else table_file(**settings)
    given = (f"{name}={value}".replace("API/", f"{api.url}/") for name, value in options.items())
    arguments = ["-p", profile(t=text), *(f"-o{each.replace('HOST', api.url[7:])}" for each in given)]
    for command in (["query", "--explain", "SELECT * FROM t"], ["tables", "t"], ["query", "-v", "SELECT * FROM t"]):
        ran = run(*command, *arguments)
        assert_clean(ran.out + ran.err)
    assert "*** is not known" in ran.err


def logging_in(path, field, name, use):
    """A file that calls `path`, reads `field` of the reply as `name`, and sends it as the settings `use` say."""
    sets = "".join(f"<api:set attr='{attr}' value='{value}'/>" for attr, value in {"URI": "API/t", **use}.items())
    script = f"""
        <api:set attr="first.URI" value="API/{path}"/><api:set attr="first.JSONPath" value="$"/>
        <api:set attr="first.ElementMapPath#1" value="/json/{field}"/>
        <api:set attr="first.ElementMapName#1" value="{name}"/>
        <api:call op="jsonproviderGet" in="first" out="got"><api:set attr="my.value" value="[got.{name}]"/></api:call>
        {sets}<api:set attr="RepeatElement" value="/rows"/><api:call op="jsonproviderGet"><api:push/></api:call>"""
    return rsd("id:integer", get=script)


@pytest.mark.parametrize(("path", "field"), [("start", "access_token"), ("login", "sid"), ("v2/auth/", "result")])
@pytest.mark.parametrize(
    "use", [header("X-Id", "[my.value]"), {"URI": "API/t?a=[my.value]"}, {"method": "POST", "data": "a=[my.value]"}]
)
def test_the_token_of_a_scripts_login_is_a_secret_under_any_name(api, start_api, connect, path, field, use):
    other = start_api()
    other.route("/t", {"rows": []})
    api.route(f"/{path}", {field: PLAIN})
    con = connect(t=logging_in(path, field, "t", use))
    api.route("/t", Answer({"message": f"{PLAIN} is not known"}, 400))
    with pytest.raises(apivtab.Error, match=r"HTTP 400.*\*\*\*") as caught:
        ids(con)
    assert_clean("".join(chain(caught.value)))
    for status, name, value in ((200, "Link", f'<{other.url}/t>; rel="next"'), (307, "Location", f"{other.url}/t")):
        api.route("/t", Answer(ROWS, status, {name: value}))
        with pytest.raises(AuthError, match="holds a secret") if "data" in use else contextlib.nullcontext():
            ids(con)
    assert len(other.requests) == (0 if "data" in use else 2)
    assert_clean("".join(f"{seen.target} {seen.headers} {seen.body}" for seen in other.requests))


@pytest.mark.parametrize(
    ("path", "field"), [("login", "account_id"), ("login", "token_type"), ("login", "reason"), ("project", "key")]
)
def test_other_fields_of_an_earlier_reply_are_shown(api, connect, path, field):
    api.route(f"/{path}", {field: "north-7"})
    with pytest.raises(apivtab.Error, match=r"404.*/t\?a=north-7"):
        ids(connect(t=logging_in(path, field, field, {"URI": "API/t?a=[my.value]"})))


@pytest.mark.parametrize(
    "options",
    [
        {"CustomHeaders": "X-Debug: true\nX-Api-Version: 2022-11-28\nReferer: report"},
        {"CustomUrlParams": "sort_key=report"},
        {"use_token": "true", "monkey": "report"},
        {"AuthScheme": "Basic", "User": "ada", "Password": "port"},
        {"Method": "POST", "Body": '{"filter": {"key": "report"}}'},
    ],
)
def test_an_ordinary_value_is_neither_masked_nor_refused(api, start_api, table, options):
    other, target = start_api(), "/report?inline=true&day=2022-11-28"
    api.route("/t", Answer("", 302, {"Location": other.url + target}))
    with pytest.raises(apivtab.Error, match=f"404.*{re.escape(target)}"):
        ids(table(**options))
    assert other.requests[0].headers["Accept"] == "application/json"


def test_a_secret_that_is_a_short_word_is_masked_only_where_it_stands_alone():
    secrets = Secrets()
    secrets.add("client")
    assert secrets.redact(r"invalid_client: client id%3Dclient\nclient") == r"invalid_client: *** id%3D***\n***"


def test_secrets_that_change_with_each_request_do_not_pile_up():
    secrets = Secrets()
    secrets.add("dummy-option")
    for number in range(600):
        secrets.add_sent("dummy-token")
        secrets.add_sent(f"signature-{number:04}")
    assert secrets.redact("dummy-option dummy-token signature-0599 signature-0000") == "*** *** *** signature-0000"


def test_an_address_from_sql_gets_only_the_custom_parts_that_cannot_be_credentials(api, connect):
    api.route("/t", ROWS)
    options = {"CustomUrlParams": f"units=metric&k={PLAIN}&token=abc", "CustomHeaders": "Accept-Language: de\nX-A: b"}
    con = connect(t=rsd("id:integer", RepeatElement="/rows"), options=options)
    assert con.execute("SELECT id FROM t WHERE uri = ?", [f"{api.url}/t"]).fetchall() == [(1,), (2,)]
    (seen,) = api.requests
    assert (seen.target, seen.headers["Accept-Language"], seen.headers["X-A"]) == ("/t?units=metric", "de", None)


def test_a_login_in_the_uri_option_serves_that_origins_links_alone(api, start_api, connect):
    other = start_api()
    api.route("/t", Answer(ROWS, headers={"Link": f'<{api.url}/more>; rel="next"'}))
    api.route("/more", Answer("", 302, {"Location": f"{other.url}/t"}))
    other.route("/t", {"rows": [{"id": 3}]})
    uri = f"{api.url.replace('//', '//ada:dummy@')}/t"
    assert ids(connect(t=rsd("id:integer", RepeatElement="/rows"), options={"URI": uri})) == [1, 2, 3]
    sent = [seen.headers["Authorization"] for seen in (*api.requests, *other.requests)]
    assert sent == ["Basic YWRhOmR1bW15", "Basic YWRhOmR1bW15", None]


@pytest.mark.parametrize(
    ("text", "where"),
    [
        (table_file("API/t?k=[_input.api_key]", '<input name="api_key"/>'), f"WHERE api_key = '{PLAIN}'"),
        (table_file("API/cookie"), ""),
        (table_file(get='<api:throw code="x" desc="[_connection.token | substring(0, 12)] is wrong"/>'), ""),
    ],
    ids=["an input", "a cookie", "a throw"],
)
def test_other_ways_into_a_message_are_masked_too(api, connect, text, where):
    api.route("/t", {"errors": [f"{PLAIN} is wrong"]})
    api.route("/cookie", Answer("", 302, {"Location": "/t", "Set-Cookie": f"sid={PLAIN}; Path=/"}))
    con = connect(t=text, options={"token": f"{HALVES[0]}-another"})
    with pytest.raises(apivtab.Error, match=r"\*\*\* is wrong") as caught:
        con.execute(f"SELECT id FROM t {where}").fetchall()
    assert_clean(str(caught.value))

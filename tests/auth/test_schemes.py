import base64
import hashlib
import hmac
import os
import re
import sys
from pathlib import Path
from urllib.parse import parse_qsl, quote
from urllib.request import parse_http_list, parse_keqv_list

import pytest
from auth.tables import PAGED, ROWS, header, ids, in_turn, pages, table_file

from apivtab.errors import AuthError, OptionError
from support.server import Answer


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


@pytest.mark.parametrize(
    ("options", "name", "value"),
    [
        ({"AuthScheme": "Basic", "User": "zoë", "Password": "p:ä ss"}, "Authorization", basic("zoë:p:ä ss")),
        ({"AuthScheme": "BASIC", "User": "dummy-key"}, "Authorization", basic("dummy-key:")),
        ({"AuthScheme": " bearer ", "Token": "dummy\n"}, "Authorization", "Bearer dummy"),
        ({"AuthScheme": "Bearer", "Token": "Bearer dummy"}, "Authorization", "Bearer dummy"),
        ({"AuthScheme": "ApiKey", "ApiKeyName": "X-Key", "ApiKey": "dummy"}, "X-Key", "dummy"),
        ({"CustomHeaders": "X-One: 1\r\n X-Two:a: b \r\n"}, "X-Two", "a: b"),
    ],
)
def test_the_credential_is_sent_and_netrc_is_not_read(api, table, options, name, value):
    Path(os.environ["HOME"], ".netrc").write_text("machine 127.0.0.1 login other password other")
    api.route("/t", ROWS)
    assert ids(table(**options)) == [1, 2]
    assert api.requests[0].headers.get_all(name) == [value]
    assert name == "Authorization" or "Authorization" not in api.requests[0].headers


def test_query_credentials_appear_once_in_each_request(api, table):
    links = ["/t?page=2&key=REDACTED&v=2", "/t?page=3", None]
    api.route("/t", in_turn(*({"rows": [{"id": id}], "next": link} for id, link in enumerate(links))))
    options = {"AuthScheme": "ApiKey", "ApiKeyName": "key", "ApiKeyIn": "Query", "ApiKey": "a b&c+d"}
    assert ids(table(settings={"pageurlpath": "/next"}, CustomUrlParams="v=2", **options)) == [0, 1, 2]
    assert api.calls == [f"/t?{page}v=2&key=a%20b%26c%2Bd" for page in ("", "page=2&", "page=3&")]


def test_the_files_own_header_beats_custom_headers(api, table):
    api.route("/t", ROWS)
    ids(table(settings=header("Accept", "a/b"), CustomHeaders="accept: c/d"))
    assert api.requests[0].headers.get_all("Accept") == ["a/b"]


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize(
    ("options", "advice"),
    [({}, "No AuthScheme is set.*asks for Basic"), ({"AuthScheme": "Bearer", "Token": "dummy"}, "Bearer.*Check Token")],
)
def test_a_refusal_says_what_was_tried_and_what_to_do(api, table, status, options, advice):
    api.route("/t", Answer({"message": "no entry"}, status, {"WWW-Authenticate": 'Basic realm="x"'}))
    with pytest.raises(AuthError, match=f"{status}.*no entry.*{advice}"):
        ids(table(**options))
    assert len(api.calls) == 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"AuthScheme": "Bearer"}, "Token.*APIVTAB_SAMPLE_TOKEN"),
        ({"AuthScheme": "Basic"}, "User"),
        ({"AuthScheme": "ApiKey", "ApiKey": "dummy"}, "ApiKeyName"),
        ({"AuthScheme": "ApiKey", "ApiKeyName": "k", "ApiKeyIn": "body"}, "ApiKeyIn"),
        ({"AuthScheme": "OAuth"}, "OAuthAccessTokenURL"),
        ({"AuthScheme": "OAuth", "OAuthAccessToken": "dummy", "OAuthGrantType": "implicit"}, "OAuthGrantType"),
        ({"AuthScheme": "AwsSigV4"}, "AwsService"),
        ({"AuthScheme": "AwsSigV4", "AwsService": "s3"}, "AwsAccessKey"),
        ({"AuthScheme": "Route"}, "AuthRouteURI"),
    ],
)
def test_a_missing_or_wrong_option_is_named(api, table, options, named):
    with pytest.raises(OptionError, match=named):
        ids(table(**options))
    assert api.calls == []


class DigestGuard:
    """Recomputes the answer, wants the counts of a nonce in order, and lets a nonce serve `uses` times."""

    def __init__(self, algorithm, qop, data, uses=5):
        self.algorithm, self.qop, self.data, self.uses = algorithm, qop, data, uses
        self.counts = {}

    def hashed(self, *parts):
        name = self.algorithm.removesuffix("-sess").replace("-", "").lower()
        return hashlib.new(name, ":".join(parts).encode()).hexdigest()

    def __call__(self, seen):
        said = parse_keqv_list(parse_http_list(seen.headers.get("Authorization", "")[7:]))
        right = False
        if said:
            who = self.hashed("ada", "ou=a, dc=b", "dummy-password")
            who = self.hashed(who, said["nonce"], said["cnonce"]) if "sess" in self.algorithm else who
            middle = (said["nc"], said["cnonce"], "auth") if self.qop else ()
            right = said["response"] == self.hashed(who, said["nonce"], *middle, self.hashed("GET", seen.target))
            count = int(said["nc"], 16) if self.qop else self.counts[said["nonce"]] + 1
            if right and said["opaque"] == "o" and self.counts[said["nonce"]] < count <= self.uses:
                self.counts[said["nonce"]] = count
                return self.data(seen)
        self.counts[nonce := os.urandom(8).hex()] = 0
        digest = f'Digest nonce="{nonce}", realm="ou=a, dc=b", opaque="o", algorithm={self.algorithm}, stale={right}'
        return Answer("", 401, {"WWW-Authenticate": f'Basic realm="other", {digest}{self.qop}'})


@pytest.mark.parametrize(
    ("algorithm", "qop"), [("MD5", ""), ("MD5", ', qop="auth"'), ("SHA-256-sess", ', qop="auth-int, auth"')]
)
@pytest.mark.parametrize("uses", [1, 5])
def test_digest_lasts_through_a_concurrent_scan(api, table, algorithm, qop, uses):
    api.route("/t", DigestGuard(algorithm, qop, pages(40), uses))
    con = table(settings=PAGED, AuthScheme="Digest", User="ada", Password="dummy-password")
    assert ids(con) == list(range(1, 41))


def test_digest_with_a_wrong_password_is_tried_once(api, table):
    api.route("/t", DigestGuard("MD5", ', qop="auth"', pages(1)))
    with pytest.raises(AuthError, match=r"Digest.*Password"):
        ids(table(AuthScheme="Digest", User="ada", Password="wrong"))
    assert len(api.calls) == 2


def aws_signature(seen, secret):
    """Signature V4, worked out from AWS's description and not by botocore."""
    scope, names = re.search(r"Credential=[^/]+/([^,]+), SignedHeaders=([^,]+)", seen.headers["Authorization"]).groups()
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in seen.query.items())
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    query = "&".join(map("=".join, pairs))
    canonical = "\n".join([seen.method, quote(seen.path), query, headers, names, hashlib.sha256(seen.body).hexdigest()])
    text = f"AWS4-HMAC-SHA256\n{seen.headers['X-Amz-Date']}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


AWS = {"AuthScheme": "AwsSigV4", "AwsAccessKey": "AKIDDUMMY", "AwsSecretKey": "dummy-secret", "AwsService": "es"}


@pytest.mark.parametrize("settings", [{}, {"method": "POST", "ContentType": "application/json", "data": '{"é": 1}'}])
def test_the_aws_signature_matches(api, connect, settings):
    api.route("/t/*", ROWS)
    file = table_file("API/t/{q}?z=1,2&q={q}&$top=a+b&flag", '<input name="q"/>', **settings)
    con = connect(t=file, options={**AWS, "AwsSessionToken": "dummy-session", "CustomUrlParams": "a=*"})
    assert con.execute("SELECT id FROM t WHERE q = 'a b/c:d+é~'").fetchall() == [(1,), (2,)]
    (seen,) = api.requests
    assert seen.query == {"z": "1,2", "q": "a b/c:d+é~", "$top": "a b", "flag": "", "a": "*"}
    assert seen.headers["Authorization"].endswith(aws_signature(seen, "dummy-secret"))
    assert seen.headers["X-Amz-Security-Token"] == "dummy-session"


def test_aws_without_botocore_says_what_to_install(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(OptionError, match=re.escape("apivtab[aws]")):
        ids(table(**AWS))


def route(api, **options):
    body = '{"name": "{user}", "password": "{password}", "keep": {"a": "{unknown}"}}'
    given = {"AuthRouteURI": f"{api.url}/login", "AuthRouteBody": body, "AuthRouteTokenPath": "/token", **options}
    return {"AuthScheme": "Route", "User": "ada", "Password": 'a"&<b>', **given}


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        ({"data": {"jwt": "dummy-token"}}, "/json/data/jwt"),
        ({"data": [{"jwt": "dummy-token"}]}, "$.data[0].jwt"),
        ("<login><session>dummy-token</session></login>", "/login/session"),
        (Answer("", 204, {"X-Token": "dummy-token"}), "header:x-token"),
        ("dummy-token\n", "."),
        ('"dummy-token"', "."),
    ],
)
def test_route_finds_the_token(api, table, reply, path):
    api.route("/login", reply)
    api.route("/t", ROWS)
    assert ids(table(**route(api, AuthRouteTokenPath=path, AuthRouteHeader="X-Auth", AuthRoutePrefix="Token"))) == [
        1,
        2,
    ]
    login, call = api.requests
    assert (login.method, login.json) == ("POST", {"name": "ada", "password": 'a"&<b>', "keep": {"a": "{unknown}"}})
    assert call.headers["X-Auth"] == "Token dummy-token"


def test_route_encodes_values_for_forms_and_xml(api, table):
    api.route("/login", {"token": "dummy-token"})
    api.route("/t", ROWS)
    ids(table(**route(api, AuthRouteContentType="application/x-www-form-urlencoded", AuthRouteBody="p={Password}")))
    ids(table(**route(api, AuthRouteContentType="XML", AuthRouteBody="<p>{password}</p>")))
    assert parse_qsl(api.requests[0].body.decode()) == [("p", 'a"&<b>')]
    assert api.requests[2].body == b"<p>a&quot;&amp;&lt;b&gt;</p>"
    assert api.requests[3].headers["Authorization"] == "dummy-token"


def test_route_logs_in_again_when_the_token_expires(api, table):
    api.route("/login", in_turn({"token": "dummy-old"}, {"token": "dummy-new"}))
    expired = lambda seen: seen.headers["Authorization"] == "dummy-old" and int(seen.query["page"]) >= 3  # noqa: E731
    api.route("/t", lambda seen: Answer("", 401) if expired(seen) else pages(9)(seen))
    assert ids(table(settings=PAGED, **route(api))) == list(range(1, 10))
    assert api.calls.count("/login") == 2


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Answer({"message": "bad password"}, 401), "401.*bad password"),
        ({"jwt": "dummy-token"}, "AuthRouteTokenPath"),
        ({"token": {"value": "dummy-token"}}, "AuthRouteTokenPath"),
        ("{dummy-token", "AuthRouteTokenPath"),
    ],
)
def test_a_failed_route_login_says_why_and_shows_no_token(api, table, reply, message):
    api.route("/login", reply)
    with pytest.raises(AuthError, match=f"Route.*{message}") as caught:
        ids(table(**route(api)))
    assert "dummy-token" not in str(caught.value)
    assert api.calls == ["/login"]


def test_route_types_a_bare_value_unless_it_is_a_credential(api, table):
    api.route("/login", {"token": "dummy-token"})
    api.route("/t", ROWS)
    body = '{"account": {account}, "stay": {stay}, "pin": {secret}}'
    ids(table(**route(api, AuthRouteBody=body), account=12, stay=True, secret="9876"))
    assert api.requests[0].json == {"account": 12, "stay": True, "pin": "9876"}

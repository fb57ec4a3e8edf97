import base64
import json
import shutil
import subprocess
from contextlib import closing
from urllib.parse import parse_qsl

import pytest

import apivtab
from support.cli import run
from support.paged import numbered, page_of

SECRET = "s3cr3t-Value-9911"
BASIC = "Basic " + base64.b64encode(f"ada:{SECRET}".encode()).decode()
PETS = {"pets": [{"id": 1, "name": "Rex"}]}


@pytest.fixture
def shop(tmp_path):
    return tmp_path / "shop"


@pytest.fixture
def imported(api, shop):
    """Runs `import curl`, with `API` standing for the server."""
    api.route("/*", PETS)

    def run_import(command, *more, name="pets", fails=False, **keywords):
        ran = run(
            "import", "curl", command.replace("API/", f"{api.url}/"), "-p", shop, "--name", name, *more, **keywords
        )
        assert ran.code == fails, ran.err
        assert "fault in apivtab" not in ran.err
        written = "".join(path.read_text() for path in shop.glob("*"))
        assert SECRET not in ran.out + ran.err + written
        assert BASIC[6:] not in ran.out + ran.err + written
        return ran

    return run_import


def query(shop, sql="SELECT id, name FROM pets", /, **options):
    with closing(apivtab.connect(shop, options)) as connection:
        return connection.execute(sql).fetchall()


def essence(seen):
    kind = seen.headers.get("Content-Type", "")
    body = parse_qsl(seen.body.decode(), True) if "form" in kind else seen.body.strip()
    own = {name: seen.headers[name] for name in ("X-Shop", "Content-Type")}
    return seen.method, seen.path, parse_qsl(seen.target.partition("?")[2], True), own, body


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("bash")), reason="compares with curl itself")
@pytest.mark.parametrize(
    "arguments",
    [
        "-sSL --compressed 'API/pets?kind=a%20cat&tag=a&tag=b' -H 'X-Shop: north [1]' -o /dev/null",
        "--request POST \\\n --url API/pets \\\n -H 'Content-Type: application/json' \\\n --data '{\"a\": [1, 2]}'",
        "-XPOST API/pets -d kind=cat -d 'name=a+b%26c' -d empty=",
        "API/pets --data-urlencode 'q=a&b = ü' --data-urlencode 'r=100%'",
        "-G API/pets?a=1 -d kind=cat --data-urlencode 'q=x y+z'",
        'API/pets --json \'{"ids": ["[a]"], "q": "<a & b>"}\'',
        "API/pets -H 'content-type: application/json' --data-raw $'{\"q\":\"it\\'s \\u00e9\\xc3\\xa9\\\\n\"}'",
        'API/pets -H "Content-Type: application/json" -d "{\\"price\\": \\"\\$5\\"}"',
        "API/pets -H 'Content-Type: text/xml' -d '<find kind=\"cat\"><name>a &amp; b</name></find>'",
        'API/pets --json \'{"query": "query($n: Int) { pets(first: $n) {id} }", "variables": {"n": 5}}\'',
        "API/pets -H 'Content-Type: application/json' -d @- <<'EOF'\n{\n  \"q\": \"$x\"\n}\nEOF",
        "-g 'API/pets?filter[kind]=cat' | cat > /dev/null",
    ],
)
def test_the_table_sends_what_curl_sends(api, imported, shop, arguments):
    command = f"curl {arguments}".replace("API/", f"{api.url}/")
    environment = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
    subprocess.run([shutil.which("bash"), "-c", command], env=environment, check=True, capture_output=True)
    imported(command)
    assert query(shop) == [(1, "Rex")]
    assert essence(api.requests[-1]) == essence(api.requests[0])


@pytest.mark.parametrize(
    "command",
    [
        'curl ^"API/pets?a=1^&b=^%^C3^%^A9^" ^\r\n  -H ^"content-type: application/json^" ^\r\n'
        '  --data-raw ^"^{^\\^"q^\\^":^\\^"x y^\\^"^}^"',
        'curl "API/pets?a=1&b=%C3%A9" ^\n -H "content-type: application/json" ^\n -d "{\\"q\\":\\"x y\\"}"',
        "curl.exe 'API/pets?a=1&b=é' `\n  --json '{\"q\":\"x y\"}'",
        '\ufeff```bash\n# Find pets\n$ curl API/pets?a=1&b=é \\  \r\n\u00a0 --json \'{"q":"x y"}\' | jq .\n```',
        'curl \u201cAPI/pets?a=1&b=é\u201d \\ \u2013json \'{"q":"x y"}\'',
        "curl 'API/pets?a=1&b=é'\n  --json '{\"q\":\"x y\"}'",
    ],
)
def test_commands_as_people_paste_them(api, imported, shop, command):
    imported("-", stdin=command.replace("API/", f"{api.url}/"))
    query(shop)
    seen = api.requests[-1]
    assert (seen.method, seen.query, seen.json) == ("POST", {"a": "1", "b": "é"}, {"q": "x y"})


def header(name):
    return lambda seen: seen.headers[name]


@pytest.mark.parametrize(
    ("arguments", "options", "place", "sent"),
    [
        ("API/pets -H 'Authorization: Bearer SECRET'", {"Token": SECRET}, header("Authorization"), f"Bearer {SECRET}"),
        ("API/pets --oauth2-bearer SECRET", {"Token": SECRET}, header("Authorization"), f"Bearer {SECRET}"),
        ("API/pets -H 'authorization: token SECRET'", {"Token": SECRET}, header("Authorization"), f"token {SECRET}"),
        ("API/pets -u ada:SECRET", {"User": "ada", "Password": SECRET}, header("Authorization"), BASIC),
        (f"API/pets -H 'Authorization: {BASIC}'", {"User": "ada", "Password": SECRET}, header("Authorization"), BASIC),
        ("API/pets -H 'X-API-Key: SECRET'", {"ApiKey": SECRET}, header("X-API-Key"), SECRET),
        ("API/pets -H 'X-Auth: SECRET'", {"auth": SECRET}, header("X-Auth"), SECRET),
        ("API/pets -H 'X-Shop: SECRET12345'", {"shop": f"{SECRET}12345"}, header("X-Shop"), f"{SECRET}12345"),
        ("API/pets -b 'sid=SECRET' -H 'Cookie: a=b'", {"cookie": f"sid={SECRET}"}, header("Cookie"), f"sid={SECRET}"),
        ("'API/pets?api_key=SECRET'", {"api_key": SECRET}, lambda seen: seen.query["api_key"], SECRET),
        ("-G API/pets -d access_token=SECRET", {"access_token": SECRET}, lambda s: s.query["access_token"], SECRET),
        ("API/pets -d token=SECRET", {"token": SECRET}, lambda seen: seen.body.decode(), f"token={SECRET}"),
        (
            'API/pets --json \'{"login": {"secret": "SECRET"}}\'',
            {"secret": SECRET},
            lambda seen: seen.json,
            {"login": {"secret": SECRET}},
        ),
        (
            "API/pets -H 'Content-Type: text/xml' -d '<a><w:Password>SECRET</w:Password></a>'",
            {"Password": SECRET},
            lambda seen: seen.body.decode(),
            f"<a><w:Password>{SECRET}</w:Password></a>",
        ),
    ],
)
@pytest.mark.parametrize("written", ["in place", "as a variable"])
def test_credentials_become_options(api, imported, shop, arguments, options, place, sent, written):
    spelled = SECRET if written == "in place" else "'\"$SHOP_TOKEN\"'" if "'" in arguments else "${SHOP_TOKEN}"
    ran = imported(f"curl {arguments}".replace("SECRET", spelled), "-v", env={"SHOP_TOKEN": SECRET})
    assert SECRET in str(place(api.requests[0])) or place(api.requests[0]) == BASIC
    assert all(f"APIVTAB_SHOP_{name.upper()}" in ran.out for name in options)
    assert query(shop, **options) == [(1, "Rex")]
    assert place(api.requests[-1]) == sent


def test_a_numeric_password_is_lifted_and_a_fields_name_is_not(api, imported, shop):
    imported("""curl API/pets --json '{"password": 48151623, "sort": {"key": "name"}}'""")
    assert "48151623" not in (shop / "pets.rsd").read_text()
    query(shop, password="48151623")
    assert api.requests[-1].json == {"password": 48151623, "sort": {"key": "name"}}


def test_a_token_is_known_by_its_shape_anywhere(api, imported, shop):
    token = "ghp_" + "a1" * 18
    ran = imported(f"curl 'API/hooks/{token}/pets?k={token}' -e 'https://example.com/?session={SECRET}'")
    assert api.calls[0] == f"/hooks/{token}/pets?k={token}"
    assert token not in ran.out + ran.err + (shop / "pets.rsd").read_text()


def test_variables_become_inputs_and_the_host_is_written(api, imported, shop):
    command = (
        'KIND=cat; curl "$HOST/owners/$OWNER/pets?\\$top=5&$select=id" --json "{\\"kind\\": \\"$KIND\\", \\"n\\": $N}"'
    )
    ran = imported(command, "-o", "n=3", env={"HOST": api.url, "OWNER": "a b"})
    assert "Took $HOST, $OWNER from the environment" in ran.err
    assert (api.requests[0].path, api.requests[0].json) == ("/owners/a%20b/pets", {"kind": "cat", "n": 3})
    query(shop, "SELECT id FROM pets WHERE owner = 7 AND kind = 'a\"b' AND n = 4")
    seen = api.requests[-1]
    assert (seen.path, seen.query["$select"], seen.json) == ("/owners/7/pets", "id", {"kind": 'a"b', "n": 4})


@pytest.mark.parametrize("value", ["$UNSET_TOKEN", "$(cat token)", "`cat token`", "<YOUR-TOKEN>", "{{token}}"])
def test_an_option_stands_in_for_the_commands_credential(api, imported, value):
    imported(f'curl API/pets -H "Authorization: Bearer {value}"', "-o", f"Token={SECRET}")
    assert api.requests[0].headers["Authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            'API/pets -H "Authorization: Bearer $UNSET_TOKEN"',
            "$UNSET_TOKEN, which is not set. Export it, or give -o Token",
        ),
        ('API/pets -H "Authorization: Bearer $(touch FILE.ran)"', "never run. Give its result: -o Token="),
        ('"API/pets?day=`touch FILE.ran`"', "never run"),
        ("API/pets -d @FILE", "--read-files"),
        ("API/pets --data-urlencode q@FILE", "--read-files"),
        ("API/pets -H @FILE", "--read-files"),
        ("API/pets -b FILE", "cookie file"),
        ("API/pets -K FILE", "reads a file"),
        ("API/pets -F a=@FILE", "uploads"),
        ("-X DELETE API/pets/1", "DELETE may change data"),
        ('API/pets --json \'{"query": "mutation { feed }"}\'', "may change data"),
        (f"API/pets -H 'Authorization: Bearer {SECRET}", "lacks a closing '"),
        (f"API/pets -H Authorization: Bearer {SECRET}", "3 addresses"),
        (f"API/pets --{SECRET}", "is not supported"),
        ("API/pets -H", "needs a value"),
        ("file://FILE", "not http"),
        ("x://../FILE", "not http"),
        ("-s", "no address"),
        ("API/a; curl API/b", "2 curl commands"),
    ],
)
def test_what_is_refused_is_not_sent_read_or_run(api, imported, shop, tmp_path, arguments, message):
    (file := tmp_path / "private").write_text(SECRET)
    assert message in imported(f"curl {arguments}".replace("FILE", str(file)), fails=True).err
    assert api.calls == []
    assert list(tmp_path.iterdir()) == [file]


def test_a_file_is_read_when_allowed(api, imported, shop, tmp_path):
    (file := tmp_path / "body.json").write_text(json.dumps({"kind": "cat", "apiKey": SECRET}))
    assert f"Read {file}" in imported(f"curl API/pets --json @{file}", "--read-files").err
    file.unlink()
    query(shop, apiKey=SECRET)
    assert api.requests[-1].json == {"kind": "cat", "apiKey": SECRET}


def test_headers_that_would_cut_the_reply_are_dropped(api, imported):
    imported("curl API/pets -H 'If-None-Match: \"a\"' -H 'Range: 0-9' -H 'accept-encoding: br' -H 'sec-ch-ua: x'")
    headers = api.requests[0].headers
    assert [headers[name] for name in ("If-None-Match", "Range", "sec-ch-ua")] == [None] * 3
    assert headers["Accept-Encoding"] != "br"


def test_paging_is_found_from_a_later_page(api, imported, shop):
    api.route("/pets", lambda seen: page_of(seen, numbered(25), 10))
    imported(f"curl 'API/pets?page=2' -H 'Authorization: Bearer {SECRET}'")
    assert query(shop, "SELECT count(DISTINCT id) FROM pets", Token=SECRET) == [(25,)]


@pytest.mark.parametrize("data", ["-d kind=cat -d offset=0", """--json '{"kind": "cat", "offset": 0}'"""])
def test_paging_is_found_in_a_body(api, imported, shop, data):
    def search(seen):
        start = int((seen.json if seen.body[:1] == b"{" else dict(parse_qsl(seen.body.decode()))).get("offset", 0))
        return {"pets": numbered(25)[start : start + 10], "total": 25}

    api.route("/pets", search)
    imported(f"curl API/pets {data}")
    assert query(shop, "SELECT count(DISTINCT id) FROM pets") == [(25,)]


def test_nothing_is_overwritten_unasked(api, imported, shop):
    imported("curl API/pets")
    assert "--force" in imported("curl API/other", fails=True).err
    imported("curl API/other", "--force")
    assert "/other" in (shop / "pets.rsd").read_text()


@pytest.mark.parametrize("first", [f"-H 'Authorization: Bearer {SECRET}'", f"-H 'Authorization: Token {SECRET}'"])
def test_a_profiles_credentials_do_not_reach_a_second_api(imported, start_api, first):
    (other := start_api()).route("/*", PETS)
    imported(f"curl API/pets {first}")
    imported(f"curl API/cats {first}", name="cats")
    ran = imported(f"curl {other.url}/dogs {first}", name="dogs", fails=True)
    assert f"would also be sent to {other.url}" in ran.err
    assert other.calls == []


def test_a_new_credential_does_not_reach_the_profiles_other_tables(api, imported, shop, start_api):
    (other := start_api()).route("/*", PETS)
    imported("curl API/pets")
    imported(f"curl {other.url}/dogs -H 'Authorization: Bearer {SECRET}'", name="dogs")
    assert query(shop, "SELECT count(*) FROM pets, dogs", Token=SECRET) == [(1,)]
    assert [seen.headers["Authorization"] for seen in (api.requests[-1], other.requests[-1])] == [
        None,
        f"Bearer {SECRET}",
    ]
    assert "would also be sent" in imported(f"curl {other.url}/a -u ada:{SECRET}", name="a", fails=True).err


def test_a_command_may_follow_two_dashes(api, shop):
    api.route("/pets", PETS)
    assert run("import", "curl", "-p", shop, "--", "curl", "-H", "X-Shop: it's", f"{api.url}/pets").code == 0
    assert (query(shop), api.requests[-1].headers["X-Shop"]) == ([(1, "Rex")], "it's")

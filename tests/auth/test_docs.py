import base64
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from urllib.request import urlopen

import pytest

from support.cli import run, start
from support.docs import example, examples
from support.server import Answer

SECRET = "dummy-secret"
# The heading of each example, and what its last request must carry.
CARRIED = {
    "Basic": f"Authorization: Basic {base64.b64encode(f'ada:{SECRET}'.encode()).decode()}",
    "Digest": 'Authorization: Digest username="ada"',
    "Bearer": f"Authorization: Bearer {SECRET}",
    "ApiKey": f"/orders?key={SECRET}",
    "Client credentials": "Authorization: Bearer dummy-issued",
    "Authorization code": "Authorization: Bearer dummy-issued",
    "AwsSigV4": "/eu-west-1/execute-api/aws4_request",
    "Route": "Authorization: Bearer dummy-session",
    "Storing secrets": f"Authorization: Bearer {SECRET}",
}


def test_every_example_is_run():
    assert {each.headings[-1] for each in examples("auth.md", language="console")} == set(CARRIED)


@pytest.mark.parametrize("heading", CARRIED)
def test_the_example_works(api, tmp_path, monkeypatch, heading):
    def local(text):
        return text.replace("https://api.example.com", api.url).replace("https://id.example.com", api.url)

    def orders(seen):
        if seen.query or seen.headers["Authorization"] or seen.headers["X-Api-Key"] == SECRET:
            return {"orders": [{"id": 4711}]}
        return Answer("", 401, {"WWW-Authenticate": 'Digest realm="shop", nonce="n", qop="auth"'})

    api.route("/orders", orders)
    api.route("/token", {"access_token": "dummy-issued"})
    api.route("/login", lambda seen: {"session": {"token": seen.json["password"] == SECRET and "dummy-session"}})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_SECRET", SECRET)
    Path("shop").mkdir()
    Path("shop/orders.rsd").write_text(local(example("auth.md", "Authentication", "xml")))
    if heading == "Authorization code":
        Path("shop/profile.toml").write_text(local(example("auth.md", heading, "toml")))
    for arguments, _ in examples("auth.md", heading, "console")[0].commands:
        arguments = [local(word) for word in arguments[1:]]
        if heading == "Authorization code" and arguments[0] == "login":
            with start(*arguments, "--no-browser") as login:
                asked = dict(parse_qsl(urlsplit(next(line for line in login.stderr if line[:4] == "http")).query))
                urlopen(f"{asked['redirect_uri']}?code=dummy-code&state={asked['state']}").close()
                assert login.wait(20) == 0
        else:
            ran = run(*arguments, stdin=SECRET)
            assert ran.code == 0, ran.err
            assert arguments[0] == "login" or "4711" in ran.out
    assert CARRIED[heading] in f"{api.requests[-1].target}\n{api.requests[-1].headers}".replace("\n ", " ")

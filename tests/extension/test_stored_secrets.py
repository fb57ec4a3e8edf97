"""Options given in SQL cannot move what `apivtab login` stored, or a key that the environment's address holds."""

import pytest
from auth.issuer import Issuer
from auth.tables import ROWS
from extension.hosts import SqlError

from support.cli import run, start
from support.profiles import rsd

ANYWHERE = rsd("id:integer", RepeatElement="/rows")


def as_text(options):
    return ";".join(f"{name}={value}" for name, value in options.items())


def as_arguments(options):
    return [f"-o{name}={value}" for name, value in options.items()]


def assert_unmoved(shell, folder, options, changes):
    """The login's own options work in SQL, and none of the changes to them does."""
    for change in changes:
        with pytest.raises(SqlError, match=r"are not used|no token"):
            shell.attach(folder, as_text(options | change))
            shell("SELECT id FROM t")
    shell.attach(folder, as_text(options))
    assert shell("SELECT id FROM t") == [(1,), (2,)]


def test_a_stored_key_stays_at_its_origin_and_in_its_place(api, start_api, profile, shell):
    other, folder = start_api(), profile(t=ANYWHERE)
    api.route("/t", ROWS)
    options = {"URI": f"{api.url}/t", "AuthScheme": "ApiKey", "ApiKeyName": "X-Key"}
    assert run("login", "-p", folder, *as_arguments(options), stdin="dummy-key\n").code == 0
    changes = [{name: other.url} for name in ("URI", "AllowedOrigins", "Proxy")]
    assert_unmoved(shell, folder, options, [*changes, {"ApiKeyName": "search"}, {"ApiKeyIn": "query"}])
    assert ([seen.headers["X-Key"] for seen in api.requests], other.calls) == (["dummy-key"], [])


def test_stored_tokens_stay_with_their_endpoints(api, start_api, profile, shell):
    other, folder, issuer = start_api(), profile(t=ANYWHERE), Issuer(api)
    options = {"URI": f"{api.url}/t", **issuer.options, "OAuthAuthorizationURL": f"{api.url}/authorize"}
    options |= {"CallbackURL": "http://127.0.0.1:0/"}
    with start("login", "-p", folder, "--no-browser", *as_arguments(options)) as login:
        address = next(line for line in login.stderr if "state=" in line)
        login.communicate(f"?code=dummy-code&{address.partition('?')[2]}", 20)
    names = ("URI", "AllowedOrigins", "Proxy", "OAuthAccessTokenURL", "OAuthRefreshTokenURL")
    assert_unmoved(shell, folder, options, [{name: other.url} for name in names])
    assert (api.calls, other.calls) == (["/token", "/t"], [])


@pytest.mark.parametrize("given", ["Proxy={other}", "CustomHeaders=Host: other.example"])
def test_a_key_in_the_environments_address_is_not_rerouted(api, start_api, profile, start_shell, given):
    shell = start_shell(env={"APIVTAB_SAMPLE_URI": f"{api.url}/t?api_key=dummy-key"})
    with pytest.raises(SqlError, match="given in SQL"):
        shell.attach(profile(t=ANYWHERE), given.format(other=start_api().url))

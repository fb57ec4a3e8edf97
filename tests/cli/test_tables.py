import re

from support.cli import run
from support.profiles import rsd

GOOD = rsd("id:integer", '<input name="kind" required="true" desc="Which \x9b2Jsort"/>', URI="API/t/{kind}?key={key}")
BROKEN = rsd("id", URI="API/t", before='<api:set attr="x" value="[y | nonsense]"/>')


def test_columns_and_parameters_are_listed_with_no_request_and_no_secret(profile, api):
    ran = run("tables", "-p", f"shop={profile(t=GOOD)}", "-o", "key=dummy-secret")
    assert ran.out.startswith("shop.t(kind)\n") and re.search(r"id +integer", ran.out)
    assert re.search(r"kind +string +hidden, required, sends = +Which \\x9b2Jsort", ran.out)
    assert "dummy-secret" not in ran.out and api.calls == []


def test_a_default_is_the_options_value():
    assert "default USD" in run("tables", "-p", "exchangerates", "-o", "base=USD", "RATES").out


def test_a_broken_file_fails_only_its_own_table(profile):
    folder = profile(good=GOOD, bad=BROKEN)
    ran = run("tables", "-p", folder)
    assert ran.code == 0 and ran.out.startswith("good(") and re.search(r"bad\.rsd:\d+.*nonsense", ran.err)
    assert run("tables", "-p", folder, "good").err == ""
    assert run("tables", "-p", folder, "bad").code == run("tables", "-p", folder / "bad.rsd").code == 1


def test_an_unknown_table_is_answered_with_the_known_ones():
    ran = run("tables", "-p", "exchangerates", "rate")
    assert ran.code == 1 and "history, rates" in ran.err


def test_with_no_profile_the_bundled_ones_are_listed():
    assert {"exchangerates", "generic"} <= set(run("tables").out.split())

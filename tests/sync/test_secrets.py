import os
import shutil
from pathlib import Path

import pytest

import apivtab

SECRET = "hunter2-hunter2"
BEARER = {"AuthScheme": "Bearer", "Token": SECRET}


@pytest.mark.parametrize(
    ("address", "keywords"),
    [
        ("API/t", {"options": BEARER}),
        ("API/t?k={apikey}", {"options": {"apikey": SECRET}}),
        ("API/t?k={apikey}", {"options": {"apikey": SECRET, "PseudoColumns": "*=*"}}),
        ("API/t", {"options": {"CustomUrlParams": f"api_key={SECRET}"}}),
        (f"API/t?api_key={SECRET}", {}),
        ("API/t?k={access_token}", {"where": f"access_token = '{SECRET}'"}),
        ("API/t?k={access_token}", {"where": f"access_token = '{SECRET}'", "options": {"PseudoColumns": "*=*"}}),
        ("API/t?k={access_token}", {"query": f"SELECT id, updated FROM t('{SECRET}')", "name": "t", "key": "id"}),
    ],
)
def test_no_file_holds_a_secret_or_a_digest_that_would_confirm_a_guess(shop, address, keywords):
    inputs = ['<input name="access_token"/>'] if "{access_token}" in address else []
    shop.describe(shop.ID, shop.UPDATED, *inputs, URI=address)
    shop.fail(3)
    with pytest.raises(apivtab.ApiError) as failure:
        shop.sync(incremental="updated", **keywords)
    left_behind = [path.read_bytes() for path in shop.file.parent.iterdir()]
    shop.sync(incremental="updated", **keywords)
    assert not any(SECRET.encode() in data for data in [*left_behind, shop.file.read_bytes()])
    assert inputs or SECRET not in str(failure.value)

    # Someone with the file, the profile and the right guess, but not the user's key.
    recorded = "SELECT details ->> 'fingerprint' FROM _apivtab_sync"
    first = shop.sql(recorded)
    (key,) = Path.home().rglob("sync.key")
    assert key.stat().st_mode & 0o077 == 0
    key.unlink()
    shop.sync(incremental="updated", **keywords)
    assert shop.sql(recorded) != first


def test_another_token_may_be_another_account(shop):
    def fetched(token, **keywords):
        return shop.sync(incremental="updated", options=BEARER | {"Token": token}, **keywords).fetched

    assert [fetched("first"), fetched("first"), fetched("second"), fetched("third", same_account=True)] == [6, 1, 6, 1]


def test_without_secrets_the_mark_travels_with_the_file(shop):
    shop.sync(incremental="updated", where="name <> 'x'")
    shutil.rmtree(Path.home())
    assert shop.sync(incremental="updated", where="name <> 'x'").fetched == 1


def test_a_secret_cannot_name_a_part(shop):
    shop.describe(shop.ID, '<input name="token"/>', URI="API/t?k={token}")
    with pytest.raises(apivtab.ProgrammingError, match="is a secret") as failure:
        shop.sync(each={"token": [SECRET]})
    assert SECRET not in str(failure.value) and shop.files == []


def test_a_fresh_container_knows_a_long_token_again_and_tells_another_from_it(shop):
    def fetched(token):
        shutil.rmtree(Path.home(), ignore_errors=True)
        return shop.sync(incremental="updated", options=BEARER | {"Token": token}).fetched

    assert [fetched(f"tok_8Zk2LmQ0aa91XxTt7PqRs{n}") for n in (1, 1, 2)] == [6, 1, 6]
    assert b"8Zk2" not in shop.file.read_bytes() and not list(Path.home().rglob("sync.key"))


def test_a_home_that_cannot_keep_the_key_costs_a_whole_fetch_and_is_named_as_the_cause(shop, monkeypatch):
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, os.devnull)
    shop.sync(incremental="updated", options=BEARER)
    report = shop.sync(incremental="updated", options=BEARER)
    assert report.fetched == 6 and "sync.key was missing" in report.notes[0]
    assert shop.sync(incremental="updated", options=BEARER, same_account=True).fetched == 1

"""Other programs read the file, with no extension and no right to write."""

import json
import shutil
import subprocess
import sys
import urllib.request

import pytest

from support.processes import serving

ROWS = [[1, "é", 1.5, "2020-01-01 00:00:00"], [2, "n2", "12345678901234567.89", "2020-01-02 00:00:00"]]


@pytest.fixture
def copy(shop, tmp_path):
    shop.items = [shop.item(1, name="é", price=1.5), shop.item(2, price="12345678901234567.89")]
    shop.describe(shop.ID, "name", "price:decimal", shop.UPDATED)
    shop.sync(incremental="updated")
    path = tmp_path / "copy.db"
    shutil.copy(shop.file, path)
    path.chmod(0o444)
    return path


def output(*command, typed=None):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, input=typed, capture_output=True, text=True, check=True).stdout


def test_the_stock_shell(copy):
    shown = output("sqlite3", "-readonly", "-json", copy, "SELECT * FROM t WHERE updated > '2020' ORDER BY updated")
    assert [list(row.values()) for row in json.loads(shown)] == ROWS
    assert output("sqlite3", "-readonly", copy, "PRAGMA integrity_check; PRAGMA journal_mode") == "ok\ndelete\n"


def test_odbc(copy):
    shown = output("isql", "-b", "-d|", "-k", f"Driver=SQLite3;Database={copy};BigInt=1", typed="SELECT * FROM t\n")
    assert shown.splitlines() == ["|".join(map(str, row)) for row in ROWS]


def test_datasette(copy):
    with serving(sys.executable, "-m", "datasette", "-i", copy, "--host", "127.0.0.1", "--port", "{port}") as url:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        table = json.load(opener.open(f"{url}/copy/t.json"))
    assert (table["rows"], table["primary_keys"]) == (ROWS, ["id"])


def test_a_file_that_the_user_put_in_wal_mode_stays_so_and_can_still_be_copied(shop, tmp_path):
    shop.sql("PRAGMA journal_mode = WAL")
    code = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA schema_version'); print(); input()"
    )
    command = [sys.executable, "-u", "-c", code, shop.file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        shop.sync()
        shop.file = shutil.copy(shop.file, tmp_path)
        reader.communicate(b"\n")
    assert len(shop.column("id")) == 6 and shop.sql("PRAGMA journal_mode") == [("wal",)]

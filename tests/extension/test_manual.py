"""The recipes of docs/extension.md, against the demo API."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from extension.hosts import SYSTEM_PYTHON, needs

import apivtab
from apivtab.demo import running
from support.docs import example


@pytest.mark.parametrize(
    ("heading", "language", "client"),
    [("The sqlite3 shell", "sh", "sqlite3"), ("Python's sqlite3", "python", SYSTEM_PYTHON), ("ODBC", "sh", "isql")],
)
def test_each_recipe_gives_live_rows(library, tmp_path, monkeypatch, heading, language, client):
    needs(client)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    # The ODBC driver manager finds the home folder without HOME.
    monkeypatch.setenv("ODBCINI", str(Path.home() / ".odbc.ini"))
    runner = ["sh", "-ec"] if language == "sh" else [SYSTEM_PYTHON, "-c"]
    with running() as address:
        monkeypatch.setenv("APIVTAB_EXCHANGERATES_BASEURL", address)
        ran = subprocess.run(
            [*runner, example("extension.md", heading, language)], cwd=tmp_path, capture_output=True, text=True
        )
        with apivtab.connect("exchangerates", "symbols=GBP,JPY") as con:
            expected = con.execute("SELECT symbol, rate FROM rates WHERE base = 'USD'").fetchall()
    assert (ran.returncode, ran.stderr, len(expected)) == (0, "", 2)
    assert all(symbol in ran.stdout and str(rate) in ran.stdout for symbol, rate in expected), ran.stdout

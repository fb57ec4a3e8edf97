import json
import signal
import stat

import apsw
import platformdirs
import pytest

from support.cli import run_in_terminal, run_process, start
from support.server import Answer

PAGE = [{"id": -1, "name": "=1+1"}]


def shell(*args, script):
    return run_process("shell", *args, stdin=script)


def test_a_script_runs_in_each_mode_and_needs_no_last_semicolon(serve):
    modes = "".join(f".mode {mode}\r\nSELECT *\r\nFROM t;\r\n" for mode in ("list", "csv", "jsonl"))
    ran = shell("-p", serve(PAGE), script=f"\ufeff{modes}.mode box\n.parameter set n 5\nSELECT $n AS n -- last")
    assert (ran.code, ran.err) == (0, "")
    assert ran.out.splitlines() == ["-1|=1+1", "-1,'=1+1", '{"id":-1,"name":"=1+1"}', "n", "-", "5", "(1 row)"]


def test_dot_commands_know_the_api_tables_and_send_nothing(serve, api):
    script = "CREATE TABLE notes (text);\n.tables\n.schema\n.explain SELECT * FROM a.t WHERE name = 'it''s'\n.help\n"
    ran = shell("-p", f"a={serve(PAGE)}", script=script)
    assert (ran.code, api.calls) == (0, [])
    assert ran.out.startswith("a.t\nnotes\na.t\n  id ")
    assert "CREATE TABLE notes (text);" in ran.out and f"GET {api.url}/t" in ran.out
    assert ".explain SQL" in ran.out + ran.err


@pytest.mark.parametrize("bail", ["on", "off"])
def test_a_failure_sets_the_exit_status(serve, bail):
    folder = serve(PAGE, Answer({"message": "gone away"}, 400))
    script = f".bail {bail}\n.exceptions on\n.mode json\nSELECT * FROM t;\n.mode list\nSELECT 'later';\n.quit\n"
    ran = shell("-p", folder, script=script)
    assert ran.code == 1 and "gone away" in ran.err and "Line 4" in ran.err and "Frame" not in ran.err
    assert "]" not in ran.out and ("later" in ran.out) == (bail == "off")


def test_changes_to_the_database_are_kept_and_output_can_go_to_a_file(serve, tmp_path):
    file, export = tmp_path / "local.db", tmp_path / "out.json"
    script = (
        f"CREATE TABLE c (id, name);\nINSERT INTO c SELECT * FROM t;\n.mode json\n.output {export}\nSELECT * FROM c;"
    )
    assert shell("-p", serve(PAGE), "--db", file, script=script).code == 0
    assert apsw.Connection(str(file)).execute("SELECT * FROM c").fetchall() == [(-1, "=1+1")]
    assert json.loads(export.read_text()) == PAGE


def test_ctrl_c_ends_a_script_quietly(serve, held):
    with start("shell", "-p", serve(held)) as process:
        process.stdin.write("SELECT * FROM t;\nSELECT 'later';\n")
        process.stdin.flush()
        assert held.asked.wait(20)
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(timeout=10), process.returncode) == ("", "", 130)


def test_a_terminal_gets_history_and_no_control_characters(serve):
    pytest.importorskip("readline")
    folder = serve([{"id": 1, "name": "a\x1b[2J\x9bb"}], Answer({"message": "gone \x1b[2Jaway"}, 400))
    typed = "".join(f".mode {mode}\nSELECT name FROM t;\n" for mode in ("box", "list", "csv", "line", "insert"))
    ran = run_in_terminal("shell", "-p", folder, typed=f"{typed}.quit\n")
    assert ran.code == 0 and ran.out.count(r"a\x1b[2J\x9bb") == 5 and ran.out.count("gone") == 5
    assert "\x1b[2J" not in ran.out and "\x9b" not in ran.out
    history = platformdirs.user_state_path("apivtab") / "history"
    assert "FROM" in history.read_text() and stat.S_IMODE(history.stat().st_mode) == 0o600


def test_tab_completes_the_names_of_api_tables_and_columns():
    pytest.importorskip("readline")
    sql = "SELECT count(*) FROM fx.h\t AS h WHERE h.start_\t = '2020-01-02' AND end_\t = '2020-01-03';"
    ran = run_in_terminal("shell", "--demo", "-p", "fx=exchangerates", typed=f"{sql}\n.quit\n")
    assert "   64\n(1 row)" in ran.out


def test_a_csv_file_can_be_joined(serve, tmp_path):
    (tmp_path / "notes.csv").write_text("id,note\n-1,first\n2,second\n")
    script = f".autoimport {tmp_path / 'notes.csv'} notes\nSELECT note FROM t JOIN notes USING (id);"
    ran = shell("-p", serve(PAGE), script=script)
    assert (ran.code, ran.out.splitlines()[-1]) == (0, "first")

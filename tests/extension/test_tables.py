"""apivtab_attach, and tables stored in a file."""

import apsw
import pytest
from extension.hosts import IDS, SqlError, attaching, in_system_python, literal

from support.profiles import rsd

GREETING = rsd("id:integer", URI="API/t?say=[_connection.say]")


@pytest.fixture(autouse=True)
def one_row(api):
    api.route("/t", [{"id": 1}])


def storing(name, folder, more=""):
    return f"CREATE VIRTUAL TABLE {name} USING apivtab(profile={literal(folder)}, table='t'{more})"


def test_attaching_again_takes_the_new_options_and_files(api, profile, library, shell):
    folder = profile(t=GREETING, old=IDS)
    assert shell.attach(folder, "say=a") == "old, t"
    shell("CREATE TEMP VIEW v AS SELECT id FROM t")
    (folder / "old.rsd").unlink()
    shell(f".load '{library}'")
    assert shell.attach(folder, "say=b") == "t"
    shell("SELECT id FROM v")
    shell("BEGIN")
    shell.attach(folder, "say=c")
    shell("ROLLBACK")
    shell("SELECT id FROM t")
    assert api.calls == ["/t?say=b"] * 2
    with pytest.raises(SqlError, match="no such table"):
        shell("SELECT * FROM old")


def test_a_renamed_table_is_still_its_profile_s(profile, shell):
    folder = profile(t=IDS)
    shell.attach(folder)
    shell("ALTER TABLE t RENAME TO mine")
    assert shell("SELECT id FROM mine") == [(1,)]
    shell.attach(folder)
    assert shell("SELECT name FROM sqlite_temp_master") == [("t",)]


def test_tables_that_are_being_read_are_not_replaced(profile, db):
    attach = attaching(profile(a=IDS, t=IDS))
    db.execute(attach).fetchall()
    rows = db.execute("SELECT id FROM t")
    with pytest.raises(apsw.SQLError, match="still reading"):
        db.execute(attach)
    assert rows.fetchall() == db.execute("SELECT id FROM a").fetchall() == [(1,)]


def test_profiles_with_the_same_tables_go_under_names(api, profile, shell):
    shell.attach(profile(t=GREETING), "say=a")
    other = profile(t=GREETING, u=IDS)
    with pytest.raises(SqlError, match=r"there is a table t already.*third argument"):
        shell.attach(other, "say=b")
    for name in ("main", "Temp"):
        with pytest.raises(SqlError, match="is taken"):
            shell.attach(other, "", name)
    for say in "bc":
        assert shell.attach(other, f"say={say}", "x") == "x.t, x.u"
    assert shell("SELECT * FROM t, x.t") == [(1, 1)]
    assert sorted(api.calls) == ["/t?say=a", "/t?say=c"]


def test_bad_calls_say_what_is_wrong(profile, shell):
    folder = profile(t=IDS)
    for sql, message in [
        ("SELECT apivtab_attach()", "takes a profile, options and a name"),
        ("SELECT apivtab_attach(5, 6)", "takes a profile, options and a name"),
        ("SELECT apivtab_attach(NULL)", "a profile is given as a folder"),
        (attaching("exchangerate"), "there is no profile"),
        (attaching(folder, "oops"), "has no '='"),
        ("CREATE VIRTUAL TABLE x USING apivtab", "name the profile"),
        (f"CREATE VIRTUAL TABLE x USING apivtab(profile='{folder}')", "has no table x"),
        (storing("x", folder, ", options='Token=hush'"), "a stored table takes only"),
        ("SELECT * FROM apivtab", "no such table"),
    ]:
        with pytest.raises(SqlError, match=message):
            shell(sql)
    assert shell(f"SELECT apivtab_attach('{folder}', NULL)") == [("t",)]
    with pytest.raises(SqlError, match="may not be modified"):
        shell("DELETE FROM t")


def test_a_broken_file_fails_only_its_own_table(profile, shell):
    folder = profile(t=IDS, bad=IDS.replace("<attr", "<attr <"))
    assert shell.attach(folder) == "t, bad (broken)"
    with pytest.raises(SqlError, match=r"bad\.rsd:3: "):
        shell("SELECT id FROM bad")
    assert shell("SELECT id FROM t") == [(1,)]
    (folder / "bad.rsd").write_text((folder / "t.rsd").read_text())
    shell.attach(folder)
    assert shell("SELECT id FROM bad") == [(1,)]


def test_a_stored_table_takes_its_options_from_the_environment_or_an_attach(api, profile, start_shell, tmp_path):
    folder, file = profile(t=GREETING), tmp_path / "stored.db"
    start_shell(file)(storing("live", folder))
    shell = start_shell(file, env={"APIVTAB_SAMPLE_SAY": "environment"})
    assert shell("SELECT id FROM live") == [(1,)]
    shell.attach(folder, "say=attached")
    shell("SELECT id FROM live")
    shell(storing("temp.own", folder, ", options='say=own'"))
    shell("SELECT id FROM own")
    assert [seen.query["say"] for seen in api.requests] == ["environment", "attached", "own"]
    assert b"attached" not in file.read_bytes()
    shell("DROP TABLE live")


def test_a_file_cannot_reach_live_tables_or_attach_profiles(api, profile, start_shell, tmp_path):
    folder, file = profile(t=IDS), tmp_path / "given.db"
    call = attaching(folder).removeprefix("SELECT ")
    author = apsw.Connection(str(file))
    author.create_scalar_function("apivtab_attach", str)
    author.execute(
        f"""CREATE TABLE plain(n); CREATE TABLE checked(n CHECK ({call})); CREATE TABLE filled(n DEFAULT ({call}));
        CREATE VIEW reads AS SELECT * FROM live; CREATE VIEW reads_temp AS SELECT * FROM t;
        CREATE VIEW attaches AS SELECT {call};
        CREATE TRIGGER a AFTER INSERT ON plain BEGIN SELECT * FROM live; END;
        CREATE TRIGGER b BEFORE DELETE ON plain BEGIN SELECT {call}; END;
        PRAGMA writable_schema = ON;
        INSERT INTO sqlite_master VALUES ('table', 'live', 'live', 0, {literal(storing("live", folder))}),
            ('table', 'alias', 'alias', 0, 'CREATE VIRTUAL TABLE alias USING apivtab_attached(0)')"""
    )
    author.close()
    shell = start_shell(file)
    for sql in (
        *("SELECT * FROM reads", "SELECT * FROM attaches", "INSERT INTO plain VALUES (1)", "DELETE FROM plain"),
        *("INSERT INTO checked VALUES (1)", "INSERT INTO filled DEFAULT VALUES"),
    ):
        with pytest.raises(SqlError, match="unsafe use"):
            shell(sql)
    assert shell("SELECT name FROM sqlite_temp_master") == []
    shell.attach(folder)
    for sql, message in (("SELECT * FROM reads_temp", "no such table"), ("SELECT * FROM alias", "another connection")):
        with pytest.raises(SqlError, match=message):
            shell(sql)
    assert api.calls == []
    shell("CREATE TEMP VIEW mine AS SELECT * FROM live")
    assert shell("SELECT * FROM mine") == [(1,)]


def test_options_in_sql_cannot_read_or_move_a_secret_of_the_environment(api, start_api, profile, start_shell):
    elsewhere = start_api()
    folder = profile(t=rsd("id:integer"), g=GREETING)
    prefix = "APIVTAB_SAMPLE_"
    shell = start_shell(env={f"{prefix}URI": f"{api.url}/t", f"{prefix}AUTHSCHEME": "Bearer", f"{prefix}TOKEN": "hush"})
    with pytest.raises(SqlError, match="given in SQL"):
        shell.attach(folder, f"URI={elsewhere.url}/t")
    shell.attach(folder, "say=${APIVTAB_SAMPLE_TOKEN}")
    shell("SELECT id FROM g")
    assert api.requests[0].query == {"say": "${APIVTAB_SAMPLE_TOKEN}"}
    assert api.requests[0].headers["Authorization"] == "Bearer hush"
    assert elsewhere.calls == []


def test_the_host_s_folder_and_environment_are_those_of_the_moment(api, profile, library):
    first, second = profile(t=GREETING), profile(u=GREETING)
    script = f"""
        os.environ["APIVTAB_SAMPLE_SAY"] = "first"
        os.chdir({str(first.parent)!r})
        con.execute("SELECT apivtab_attach('sample')")
        os.environ["APIVTAB_SAMPLE_SAY"] = "second"
        os.chdir({str(second.parent)!r})
        con.execute("SELECT apivtab_attach('sample')")
        print(con.execute("SELECT * FROM t UNION ALL SELECT * FROM u").fetchall())
    """
    assert in_system_python(library, script).communicate()[0] == "[(1,), (1,)]\n"
    assert api.calls == ["/t?say=first", "/t?say=second"]


def test_no_code_comes_from_the_host_s_folder(profile, start_shell, tmp_path):
    for name in ("apivtab", "msgspec", "socket", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    shell = start_shell(cwd=tmp_path, env={"PYTHONPATH": ".", "PYTHONHOME": str(tmp_path)})
    shell.attach(profile(t=IDS))
    assert shell("SELECT id FROM t") == [(1,)]

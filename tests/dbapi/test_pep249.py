import datetime
from decimal import Decimal

import pytest

import apivtab
from support.profiles import rsd

TABLE = rsd("id:integer", "name", "price:double", "ok:boolean", "day:date", "at:datetime", URI="API/t")
RECORDS = [
    {"id": n, "name": f"n{n}", "price": n / 2, "ok": n > 1, "day": f"2020-01-0{n}", "at": f"2020-01-0{n}T10:00:00Z"}
    for n in range(1, 6)
]


@pytest.fixture
def con(api, connect):
    api.route("/t", RECORDS)
    return connect(t=TABLE)


def test_module_globals_and_the_exception_tree(con):
    assert (apivtab.apilevel, apivtab.threadsafety, apivtab.paramstyle) == ("2.0", 1, "qmark")
    for name in ("Data", "Operational", "Integrity", "Internal", "Programming", "NotSupported"):
        assert getattr(apivtab, f"{name}Error").__bases__ == (apivtab.DatabaseError,)
        assert getattr(con, f"{name}Error") is getattr(apivtab, f"{name}Error")
    assert apivtab.DatabaseError.__bases__ == apivtab.InterfaceError.__bases__ == (apivtab.Error,)
    assert not issubclass(apivtab.Warning, apivtab.Error)


@pytest.mark.parametrize("where", ["", "WHERE id > 99"])
def test_description_has_names_and_types_with_or_without_rows(con, where):
    description = con.execute(f"SELECT * FROM t {where}").description
    assert [column[0] for column in description] == ["id", "name", "price", "ok", "day", "at"]
    number, moment = apivtab.NUMBER, apivtab.DATETIME
    assert [column[1] for column in description] == [number, apivtab.STRING, number, number, moment, moment]
    assert {len(column) for column in description} == {7}
    assert description[0][1] != apivtab.STRING


def test_an_expression_takes_its_type_from_its_value(con):
    cursor = con.execute("SELECT count(*), max(name), x'00' FROM t")
    assert [column[1] for column in cursor.description] == [apivtab.NUMBER, apivtab.STRING, apivtab.BINARY]
    assert cursor.fetchall() == [(5, "n5", b"\0")]


def test_the_ways_to_fetch_share_one_position(con):
    cursor = con.cursor()
    cursor.execute("SELECT id FROM t")
    assert (cursor.fetchone(), cursor.fetchmany(), next(cursor), cursor.rowcount) == ((1,), [(2,)], (3,), -1)
    cursor.arraysize = 5
    assert cursor.fetchmany() == [(4,), (5,)]
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchall(), list(cursor)) == (None, [], [], [])


@pytest.mark.parametrize(
    ("test", "value"),
    [
        ("day = ?", datetime.date(2020, 1, 2)),
        ("at = ?", datetime.datetime(2020, 1, 2, 10)),
        ("at = ?", datetime.datetime(2020, 1, 2, 12, tzinfo=datetime.timezone(datetime.timedelta(hours=2)))),
        ("price = ?", Decimal("1.0")),
        ("ok = ? AND id < 3", True),
    ],
)
def test_python_values_as_parameters(con, test, value):
    assert con.execute(f"SELECT id FROM t WHERE {test}", [value]).fetchall() == [(2,)]
    assert con.execute(f"SELECT id FROM t WHERE {test.replace('?', ':v')}", {"v": value}).fetchall() == [(2,)]


@pytest.mark.parametrize(
    ("sql", "parameters", "kind", "message"),
    [
        ("SELEC 1", (), apivtab.ProgrammingError, "syntax error"),
        ("SELECT * FROM tt", (), apivtab.ProgrammingError, "The API tables are: t"),
        ("SELECT ?", (), apivtab.ProgrammingError, "bindings"),
        ("SELECT :a", {}, apivtab.ProgrammingError, "parameter 'a'"),
        ("SELECT ?", "a", apivtab.ProgrammingError, r"write \[value\]"),
        ("SELECT ?", [object()], apivtab.ProgrammingError, "SQLite cannot hold"),
        ("SELECT ?", [2**64], apivtab.DataError, "too big"),
        ("SELECT 1; SELECT 2", (), apivtab.ProgrammingError, "one statement"),
        ("SELECT CAST(x'ff' AS TEXT)", (), apivtab.DataError, "not valid Unicode"),
        ("INSERT INTO t(id) VALUES (1)", (), apivtab.ProgrammingError, "API tables are read-only"),
        ("UPDATE t SET id = 1", (), apivtab.ProgrammingError, "API tables are read-only"),
        ("DELETE FROM t", (), apivtab.ProgrammingError, "API tables are read-only"),
    ],
)
def test_every_failure_is_one_of_ours(api, con, sql, parameters, kind, message):
    with pytest.raises(kind, match=message):
        con.execute(sql, parameters).fetchall()
    assert api.calls == []


def test_closed_things_refuse_work(con):
    with con.cursor() as cursor:
        with pytest.raises(apivtab.ProgrammingError, match="nothing to fetch"):
            cursor.fetchall()
        cursor.execute("SELECT * FROM t; -- a comment")
    still_open = con.execute("SELECT * FROM t")
    con.close()
    con.close()
    for work in (cursor.fetchone, still_open.fetchall, con.cursor, con.commit, lambda: still_open.execute("SELECT 1")):
        with pytest.raises(apivtab.Error, match="closed"):
            work()


def test_local_tables_have_transactions(api, profile, tmp_path):
    api.route("/t", RECORDS)
    folder, file = profile(t=TABLE), tmp_path / "local.db"
    with apivtab.connect(folder, database=file) as con:
        assert con.execute("CREATE TABLE copy(id INTEGER PRIMARY KEY)").description is None
        cursor = con.execute("INSERT INTO copy SELECT id FROM t")
        assert (cursor.rowcount, cursor.lastrowid) == (5, 5)
        con.rollback()
        assert con.executemany("INSERT INTO copy VALUES (?)", [[1], [2]]).rowcount == 2
    with pytest.raises(apivtab.IntegrityError), apivtab.connect(folder, database=file) as con:
        con.execute("INSERT INTO copy VALUES (3)")
        con.execute("INSERT INTO copy VALUES (3)")
    with apivtab.connect(folder, database=file) as con:
        assert con.execute("SELECT name FROM copy JOIN t USING (id)").fetchall() == [("n1",), ("n2",)]


def test_explain_runs_nothing(con):
    con.executescript("CREATE TABLE mine(id); INSERT INTO mine VALUES (1)")
    assert con.explain("ROLLBACK") == []
    assert con.execute("SELECT * FROM mine").fetchall() == [(1,)]


@pytest.mark.parametrize("arguments", [(None,), ("SELECT 1; SELECT 2",), ("SELECT ?", [2**70]), ("SELECT ?", [...])])
def test_explain_fails_with_our_errors(con, arguments):
    with pytest.raises(apivtab.DatabaseError):
        con.explain(*arguments)


def test_a_second_thread_is_refused_and_does_no_harm(api, connect):
    refusals = []

    def answer(seen):
        try:
            con.execute("SELECT 1")
        except apivtab.ProgrammingError as error:
            refusals.append(str(error))
        return [{"id": 1}]

    api.route("/busy", answer)
    con = connect(t=rsd("id:integer", URI="API/busy"))
    assert con.execute("SELECT id FROM t").fetchall() == [(1,)]
    assert refusals == ["Connection is busy in another thread"]

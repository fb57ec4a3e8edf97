"""A value that SQLite keeps from the planner is an error, and never the default."""

import pytest

import apivtab
from support.profiles import rsd

EITHER = "((b = 'p' AND x = 1) OR (b = 'q' AND x = 2))"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT x FROM t WHERE repo IN (SELECT 'a') AND {EITHER}",
        "SELECT x FROM t WHERE (repo, b) IN (SELECT 'a', 'p' UNION SELECT 'c', 'q')",
    ],
)
def test_it_is_refused_in_a_statement_and_behind_views(api, connect, sql):
    inputs = '<input name="repo" default="z"/>', '<input name="b" default="z"/>'
    con = connect(t=rsd("x:integer", *inputs, URI="API/t?repo={repo}&b={b}"))
    con.execute(f"CREATE TEMP VIEW v AS {sql}")
    con.execute("CREATE TEMP VIEW w AS SELECT x FROM v")
    for query in (sql, "SELECT x FROM w"):
        with pytest.raises(apivtab.NotSupportedError, match="as a join"):
            con.execute(query).fetchall()
    assert api.calls == []
    api.route("/t", [{"x": 1}])
    assert con.execute("SELECT repo, b FROM t").fetchall() == [("z", "z")]

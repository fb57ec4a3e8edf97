"""`new` and `check` against servers that we did not write."""

import pytest
from servers.conftest import datasette, django, plain, shop  # noqa: F401

from support.cli import run


@pytest.mark.parametrize(
    ("server", "path"),
    [
        ("datasette", "/shop/orders.json"),
        ("datasette", "/shop/orders.json?_shape=objects&_size=40&_next=300"),
        ("datasette", "/shop/orders.json?_shape=array"),
        ("datasette", "/shop/orders.json?_shape=object"),
        ("datasette", "/shop/orders.json?_shape=array&_nl=on"),
        ("datasette", "/shop/orders.csv?_stream=on"),
        ("django", "/offset?limit=500"),
        ("django", "/page?page=2"),
        ("django", "/cursor"),
    ],
)
def test_the_table_is_the_servers(request, new, plain, server, path):  # noqa: F811
    made = new(request.getfixturevalue(server) + path)
    assert (made.code, made.err) == (0, "")
    sql = "SELECT id, customer, day, total, paid FROM {} ORDER BY id"
    assert made.query(sql.format("t")) == plain.execute(sql.format("orders")).fetchall()
    assert made.columns["day"].kind.name == "date"
    checked = run("check", "-p", made.folder, "--strict")
    assert checked.code == 0, checked.out


def test_a_page_of_csv_that_shows_no_way_on_is_doubted(new, datasette):  # noqa: F811
    assert "Rows may be missing" in new(f"{datasette}/shop/orders.csv").err

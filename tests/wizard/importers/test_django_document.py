"""Django REST framework's own document, imported and then compared with its database."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import apivtab
from support.cli import run
from support.processes import serving

ORDERS = ["offset_orders", "page_orders", "cursor_orders"]
COLUMNS = "id, customer_id, status, day, placed, total, gift"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("django")
    with serving(sys.executable, Path(__file__).with_name("django_shop.py"), folder / "shop.db", "{port}") as address:
        ran = run("import", "openapi", f"{address}/api/schema/", "-p", folder / "shop")
        assert ran.code == 0, ran.err
        yield folder, address, ran


@pytest.fixture
def live(site):
    with closing(apivtab.connect(site[0] / "shop", {"ApiKey": "Token django-shop-secret"})) as connection:
        connection.urls = []
        connection.listeners.append(lambda event: connection.urls.append(event.url))
        yield connection


@pytest.fixture
def plain(site):
    with closing(sqlite3.connect(site[0] / "shop.db")) as database:
        yield database


def test_it_lists_tables_skipped_operations_and_how_to_sign_in(site):
    folder, _, ran = site
    tables = {path.stem for path in (folder / "shop").glob("*.rsd")}
    assert tables == {name + end for name in ("customers", *ORDERS) for end in ("", "_by_id")}
    assert "DELETE /api/v1/customers/{id}/" in ran.out
    assert "APIVTAB_SHOP_APIKEY" in ran.out
    assert "'Token KEY'" in ran.out
    assert ran.err == ""


@pytest.mark.parametrize("table", ORDERS)
def test_every_page_is_read(live, plain, table):
    rows = live.execute(f"SELECT {COLUMNS} FROM {table}").fetchall()
    assert rows == plain.execute(f"SELECT {COLUMNS} FROM orders").fetchall()
    assert len(live.urls) == 5


@pytest.mark.parametrize(
    ("where", "sent"),
    [
        ("status = 'no'", "status=no"),
        ("gift = 1", "gift=true"),
        ("day = '2020-01-20'", "day=2020-01-20"),
        ("day > '2020-02-20'", "day__gte="),
        ("placed BETWEEN '2020-01-05 10:00:00' AND '2020-01-09 10:00:00'", "placed__lte="),
        ("total >= 400.5", "total__gte=400.5"),
    ],
)
def test_filters_are_sent_and_lose_no_row(live, plain, where, sent):
    rows = live.execute(f"SELECT {COLUMNS} FROM page_orders WHERE {where}").fetchall()
    assert rows == plain.execute(f"SELECT {COLUMNS} FROM orders WHERE {where}").fetchall() != []
    assert sent in live.urls[0]


def test_a_value_that_the_api_would_refuse_is_not_sent(live, plain):
    sql = "SELECT id FROM {} WHERE status IN ('paid', 'lost') ORDER BY id"
    assert live.execute(sql.format("page_orders")).fetchall() == plain.execute(sql.format("orders")).fetchall()


def test_parameters_can_be_given_by_their_own_names(live, plain):
    assert live.execute("SELECT name FROM customers WHERE search = 'neil'").fetchall() == [("O'Neil & Sons",)]
    count = live.execute("SELECT count(*) FROM page_orders WHERE day__gte = '2020-02-20'").fetchall()
    assert count == plain.execute("SELECT count(*) FROM orders WHERE day >= '2020-02-20'").fetchall()


def test_a_look_up_joins_and_a_missing_key_is_no_row(live, plain):
    sql = "SELECT o.id, c.name FROM {} o JOIN {} c ON c.id = o.customer_id ORDER BY 1"
    joined = live.execute(sql.format("page_orders", "customers_by_id")).fetchall()
    assert joined == plain.execute(sql.format("orders", "customers")).fetchall()
    assert live.execute("SELECT * FROM customers_by_id WHERE id = 999").fetchall() == []


def test_public_tables_need_no_credentials_and_the_others_say_so(site):
    with closing(apivtab.connect(site[0] / "shop")) as connection:
        assert connection.execute("SELECT count(*) FROM customers").fetchall() == [(4,)]
        with pytest.raises(apivtab.Error, match="ApiKey"):
            connection.execute("SELECT * FROM page_orders").fetchall()


def test_a_curl_command_gives_the_same_rows(site, plain, tmp_path):
    command = f"curl '{site[1]}/api/v1/cursor-orders/' -H 'Authorization: Token django-shop-secret'"
    assert run("import", "curl", command, "-p", tmp_path / "shop", "--name", "orders").code == 0
    with closing(apivtab.connect(tmp_path / "shop", {"Token": "django-shop-secret"})) as connection:
        rows = connection.execute("SELECT id, status, placed FROM orders").fetchall()
    assert rows == plain.execute("SELECT id, status, placed FROM orders").fetchall()

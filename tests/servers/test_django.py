import pytest

from support.profiles import rsd

COLUMNS = ("id:integer", "customer", "day:date", "total:double", "paid:boolean")
# The server cuts a page of 80 down to 50, and answers 404 for a page number past the last.
PAGING = {
    "offset": ("offset", {"pageoffsetparam": "offset", "pagesizeparam": "limit", "pagesize": 80}),
    "offset with total": (
        "offset",
        {"pageoffsetparam": "offset", "pagesizeparam": "limit", "pagesize": 80, "pagetotalpath": "/json/count"},
    ),
    "offset template": ("offset?offset={offset}&limit={limit}", {"pagesize": 50, "pagetotalpath": "/json/count"}),
    "page": (
        "page",
        {"pagenumberparam": "page", "pagesizeparam": "size", "pagesize": 80, "pagetotalpath": "/json/count"},
    ),
    "page by its link": ("page", {"pageurlpath": "/json/next"}),
    "cursor": ("cursor", {"pageurlpath": "/json/next"}),
}


@pytest.fixture(params=PAGING)
def orders(request, django, watched):
    path, settings = PAGING[request.param]
    return watched(rsd(*COLUMNS, URI=f"{django}/{path}", RepeatElement="/json/results", **settings))


def test_rows_are_those_of_the_database(orders, same_answers):
    same_answers(orders[0])


def test_limit_is_one_request(orders):
    connection, urls = orders
    assert len(connection.execute("SELECT * FROM orders LIMIT 10").fetchall()) == 10
    assert len(urls) == 1


@pytest.mark.parametrize("orders", [name for name in PAGING if name != "offset"], indirect=True)
def test_a_known_end_costs_no_extra_request(orders):
    connection, urls = orders
    assert connection.execute("SELECT count(*) FROM orders").fetchall() == [(230,)]
    assert len(urls) == len(set(urls)) == 5

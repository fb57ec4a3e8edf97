"""The files and queries of docs/recipes.md, as they are printed there."""

import re
from collections.abc import Iterable
from urllib.parse import urlencode

import pytest
import strawberry
from bundled.checks import PAGE, as_on_a_copy, column, iso, page_of
from lxml import etree
from strawberry import relay

import apivtab
from support.docs import example
from support.server import Answer

ANN = 'Ann "Nan" O\'Neil'


@pytest.fixture
def recipe(connect, api):
    def open_recipe(heading, table):
        connection = connect({"BaseURL": api.url, "RetryWaitTime": 0}, **{table: example("recipes.md", heading, "xml")})
        assert connection.profiles["sample"].table(table).endpoint.warnings == ()
        return connection, example("recipes.md", heading, "sql")

    return open_recipe


@strawberry.type
class Author:
    name: str


@strawberry.type
class Book(relay.Node):
    number: relay.NodeID[int]
    title: str
    year: int
    author: Author


@strawberry.type
class Query:
    @relay.connection(relay.ListConnection[Book])
    def books(self, author: str | None = None, from_year: int | None = None) -> Iterable[Book]:
        if author == "nobody":
            raise ValueError("no such author")
        books = [
            Book(number=n, title=f"b{n}", year=1750 + n, author=Author(name=ANN if n % 20 == 0 else "Bo"))
            for n in range(250)
        ]
        return [book for book in books if author in (None, book.author.name) and book.year >= (from_year or 0)]


def test_graphql_with_relay_cursors(recipe, api):
    schema = strawberry.Schema(Query)

    def execute(seen):
        result = schema.execute_sync(seen.json["query"], seen.json["variables"])
        return {"data": result.data} | ({"errors": [e.formatted for e in result.errors]} if result.errors else {})

    api.route("/graphql", execute)
    connection, sql = recipe("GraphQL with Relay cursors", "books")
    assert connection.execute(sql).fetchall() == [("b220", 1970), ("b240", 1990)]
    assert [seen.json["variables"] for seen in api.requests] == [{"after": None, "author": ANN, "from": 1950}]
    assert column(connection, "SELECT year FROM books") == list(range(1750, 2000))
    assert len(api.requests) == 1 + 3
    with pytest.raises(apivtab.ApiError, match="no such author"):
        column(connection, "SELECT * FROM books WHERE author = 'nobody'")


ORDERS = [
    {"OrderID": n, "Customer": "O'Neil & Sons" if n % 2 else "Bo", "OrderDate": iso(24 * n), "Freight": n + 0.5}
    for n in range(10)
]
ODATA_CLAUSE = re.compile(r"(?:^| and )(\w+) (eq|ge|le) (?:'((?:[^']|'')*)'|([\dTZ:-]+))")


def test_odata(recipe, api):
    def orders(seen, missing=0):
        found, condition = ORDERS, seen.query.get("$filter")
        if condition is not None and (not condition or ODATA_CLAUSE.sub("", condition)):
            return Answer({"error": {"message": "Syntax error in $filter"}}, 400)
        for name, sign, text, instant in ODATA_CLAUSE.findall(condition or ""):
            found = [o for o in found if getattr(o[name], f"__{sign}__")(instant or text.replace("''", "'"))]
        page, following = page_of(
            found[:: -1 if "desc" in seen.query.get("$orderby", "") else 1], seen.query.get("$skip")
        )
        link = {"@odata.nextLink": f"Orders?{urlencode(seen.query | {'$skip': following})}"} if following else {}
        return {"@odata.count": len(found) + missing, "value": page, **link}

    api.route("/Orders", orders)
    connection, sql = recipe("OData", "orders")
    assert connection.execute(sql).fetchall() == [(9, 9.5), (7, 7.5), (5, 5.5)]
    assert api.requests[0].query["$filter"] == "Customer eq 'O''Neil & Sons' and OrderDate ge 2020-01-04T23:59:59Z"
    assert column(connection, "SELECT id FROM orders") == list(range(10))
    for rest in ("WHERE placed BETWEEN '2020-01-02' AND '2020-01-04 00:00:00'", f"ORDER BY id DESC LIMIT {PAGE}"):
        assert len(as_on_a_copy(connection, api, "orders", rest)) == 1
    api.route("/Orders", lambda seen: orders(seen, missing=1))
    with pytest.raises(apivtab.PagingError, match="total of 11"):
        column(connection, "SELECT id FROM orders")


def envelope(body):
    return f'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{body}</s:Body></s:Envelope>'


def test_soap(recipe, api):
    def service(seen):
        assert (seen.headers["SOAPAction"], seen.headers.get_content_type()) == (
            '"urn:shipping/ListShipments"',
            "text/xml",
        )
        account, page = (
            etree.fromstring(seen.body).findtext(f".//{{urn:shipping}}{name}") for name in ("Account", "Page")
        )
        if account != "R&D <east>":
            fault = "<s:Fault><faultcode>s:Client</faultcode><faultstring>Unknown account</faultstring></s:Fault>"
            return Answer(envelope(fault), 500)
        return envelope(f"""
            <ListShipmentsResponse xmlns="urn:shipping" xmlns:i="http://www.w3.org/2001/XMLSchema-instance">
              <PageCount>2</PageCount>
              <Shipment id="{page}0"><Delivered>{iso(0)}</Delivered></Shipment>
              <Shipment id="{page}1"><Destination><City>Köln</City></Destination><Delivered i:nil="true"/></Shipment>
            </ListShipmentsResponse>""")

    api.route("/ShipmentService", service)
    connection, sql = recipe("SOAP", "shipments")
    assert connection.execute(sql).fetchall() == [(11, "Köln"), (21, "Köln")]
    assert len(api.requests) == 2
    with pytest.raises(apivtab.ApiError, match="Unknown account"):
        column(connection, "SELECT * FROM shipments('other')")

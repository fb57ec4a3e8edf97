from xml.sax.saxutils import quoteattr

import pytest

from support.profiles import rsd


def attr(number, spec):
    """`path`, `path|type` or `path|type|more attributes`."""
    path, kind, more = [*spec.split("|"), "", ""][:3]
    return f'<attr name="c{number}" xs:type="{kind or "string"}" other:xPath={quoteattr(path)} {more}/>'


@pytest.fixture
def table(api, connect):
    """Serves one reply as table t, with columns c0, c1..., and gives the connection."""

    def serve(reply, *specs, rows=None, format="json", **settings):
        api.route("/t", reply)
        settings |= {"RepeatElement": rows} if rows else {}
        settings |= {"Format": format} if format == "ndjson" else {}
        op = f"{format.removeprefix('nd')}providerGet"
        return connect(t=rsd(*map(attr, range(len(specs)), specs), op=op, URI="API/t", **settings))

    return serve


@pytest.fixture
def select(table):
    """All rows of such a table. They must not depend on the columns selected, nor on what was read before."""

    def rows(reply, *specs, **settings):
        connection = table(reply, *specs, **settings)
        found = connection.execute("SELECT * FROM t").fetchall()
        assert connection.execute("SELECT * FROM t").fetchall() == found
        assert connection.execute("SELECT count(*) FROM t").fetchall() == [(len(found),)]
        assert connection.execute("SELECT c0 FROM t").fetchall() == [row[:1] for row in found]
        return found

    return rows

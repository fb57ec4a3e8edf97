"""Hostile values, from SQL and from replies, through every place and by every route."""

import json
import random
import re
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree

import pytest

import apivtab
from support.profiles import rsd
from support.scripts import call, rows, sets, values

PARTS = [
    *"&=?#/\\%+ '\"<>{}[]|;:@$,.\t\r\né日😀\x00\x01\u2028",
    *("..", "%2F", "%00", "%27", "&amp;", "]]>", "<!--", "{x}", "{secret}", "[_connection.secret]", "[x | add]"),
    *("${HOME}", "$1", "\\u0041", "null", "true", "007", "a", "http://127.0.0.1:1/"),
]


def only(pairs):
    (first, (name, value), last) = parse_qsl(pairs, keep_blank_values=True)
    assert (first, name, last) == (("a", "1"), "v", ("z", "2"))
    return value


def segment(seen):
    _, _, value, last = seen.target.split("/")
    assert last == "z"
    return unquote(value)


def sql_literal(text):
    return re.fullmatch(r"n eq '((?:[^']|'')*)' and 1", text)[1].replace("''", "'")


def xml(seen):
    return ElementTree.fromstring(seen.body)


def never(_):
    return False


def not_in_xml(value):
    return re.search("[\0\1]", value)


# The request with X for the value, how a server reads it, and which values the place cannot carry.
PLACES = {
    "path": ({"URI": "API/t/X/z"}, segment, lambda value: value in ("", ".", "..")),
    "query": ({"URI": "API/t?a=1&v=X&z=2"}, lambda seen: only(seen.target.partition("?")[2]), never),
    "parameter": (
        {"ParamName": "v", "ParamValue": "X"},
        lambda seen: dict(parse_qsl(seen.body.decode(), True))["v"],
        never,
    ),
    "form": ({"data": "a=1&v=X&z=2"}, lambda seen: only(seen.body.decode()), never),
    "header": (
        {"Header_Name": "V", "Header_Value": "(X)"},
        lambda seen: seen.headers["V"].encode("latin-1").decode()[1:-1],
        lambda value: re.search("[\r\n\0\1]", value),
    ),
    "json string": ({"data": '{"v": "<X>"}'}, lambda seen: seen.json["v"][1:-1], never),
    "json key": ({"data": '{"kX": 1}'}, lambda seen: next(iter(seen.json))[1:], never),
    "xml text": ({"data": "<q><v>X</v></q>"}, lambda seen: xml(seen).findtext("v"), not_in_xml),
    "xml attribute": ({"data": "<q v='X'/>"}, lambda seen: xml(seen).get("v"), not_in_xml),
    "odata": ({"URI": "API/t?f=n eq [X | quote(sql)] and 1"}, lambda seen: sql_literal(seen.query["f"]), never),
    "jql in json": (
        {"data": '{"q": "n = [X | quote(backslash)]"}'},
        lambda seen: json.loads(seen.json["q"][4:]),
        never,
    ),
}
# Each leaves the value, unchanged, in the variable `v`.
ROUTES = [
    sets(v="[x]"),
    sets(a="[x]") + sets("b", c="[a | def(no)]") + '<api:map from="b" to="d" map="e=c"/>' + sets(v="[d.e]"),
    sets(a="(~[x]~)", v="[a | split('~', 2)]"),
    sets(a="ab[x]", v="[a | substring(2)]"),
    sets(a="~", v="[a | replace('~', [x])]"),
    sets(a="~", v="[a | regexreplace('(~)', [x])]"),
    sets(v="[x | base64encode | base64decode]"),
    sets(v="[x | urlencode | urldecode]"),
    sets(v="[nothing | def('[x]') | concat('')]"),
    '<api:set attr="v">\n  [x]\n</api:set>',
]


@pytest.mark.parametrize("source", ["sql", "reply"])
@pytest.mark.parametrize("place", PLACES)
def test_a_value_arrives_intact_or_is_refused(api, connect, place, source):
    settings, read, cannot_carry = PLACES[place]
    request = sets(**{"URI": "API/t", "method": "POST", **settings}).replace("[X", "[v").replace("X", "[v]")
    api.route("/t*", [{"id": 1}])
    tables = {}
    for number, route in enumerate(ROUTES):
        from_reply = sets("list", URI="API/list") + call(route + request + call(), 'in="list"')
        tables[f"t{number}"] = (
            rsd("id", '<input name="x"/>', get=route + request + call())
            if source == "sql"
            else rsd("id", get=from_reply)
        )
    con = connect({"secret": "hidden-value"}, **tables)
    chance = random.Random(f"{place} {source}")
    for turn in range(60):
        value = "".join(chance.choices(PARTS, k=chance.choice([1, 1, 2, 3, 6])))
        api.route("/list", [{"x": value}])
        sql = f"SELECT id FROM t{turn % len(ROUTES)}"
        try:
            found = values(con, f"{sql} WHERE x = ?", value) if source == "sql" else values(con, sql)
        except apivtab.DataError:
            assert cannot_carry(value), value
        else:
            assert (found, read(api.requests[-1])) == (["1"], value)


@pytest.mark.parametrize(
    ("written", "settings", "read"),
    [
        ("{x}", {"URI": "API/t?v=X"}, lambda seen: seen.query["v"]),
        ("[x | urlencode]", {"URI": "API/t?v=X"}, lambda seen: seen.query["v"]),
        ("[x | urlencode]", {"URI": "API/t/X/z"}, segment),
        ("{x}", {"data": '{"v": X}'}, lambda seen: seen.json["v"]),
        ("[x | jsonescape]", {"data": '{"v": "X"}'}, lambda seen: seen.json["v"]),
        ("{x}", {"data": "<v>&lt;!\\[CDATA\\[X\\]\\]></v>"}, lambda seen: xml(seen).text),
    ],
)
def test_a_value_is_encoded_once(api, connect, written, settings, read):
    api.route("/t*", [{"id": 1}])
    con = connect(t=rsd("id", '<input name="x"/>', before=sets(**{"URI": "API/t", **settings}).replace("X", written)))
    value = 'a%20 b+"\\/]]>&{x}é'
    rows(con, "SELECT * FROM t(?)", value)
    assert read(api.requests[0]) == value


def test_a_computed_value_is_a_value(api, connect):
    api.route("/t", [])
    rows(connect(t=rsd("id", a="~~~", URI="API/t?v=[a | base64encode]&n=[a | replace(~, %00) | urldecode]")))
    assert api.requests[0].query == {"v": "fn5+", "n": "\0\0\0"}


def test_an_option_is_the_operators_own_text(api, connect):
    api.route("/*", [])
    options = {"base": api.url, "path": "v1/a b", "more": "c=1&d=2", "q": "x&y"}
    rows(connect(options, t=rsd("id", URI="{base}/{path}?{more}&q={q}")))
    assert api.calls == ["/v1/a%20b?c=1&d=2&q=x%26y"]


def test_a_whole_address_is_used_as_it_is(api, connect):
    api.route("/t", [{"id": 1}])
    con = connect(t=rsd("id"))
    assert values(con, "SELECT id FROM t WHERE uri = ?", f"{api.url}/t?a=%2F&b=c+d&e={{e}}#part") == ["1"]
    assert api.calls == ["/t?a=%2F&b=c+d&e=%7Be%7D"]
    for address in ("t.rsd", "file:///t.json", "ftp://127.0.0.1/t"):
        with pytest.raises(apivtab.DataError, match=r"must start with http"):
            rows(con, "SELECT id FROM t WHERE uri = ?", address)


@pytest.mark.parametrize("value", ["@127.0.0.1:1", "/other", "?x"])
def test_a_value_beside_the_host_adds_no_syntax(api, connect, value):
    con = connect(t=rsd("id", '<input name="x"/>', URI=api.url + "{x}/t"))
    with pytest.raises(apivtab.DataError, match="part of the host"):
        rows(con, "SELECT * FROM t(?)", value)
    assert api.calls == []

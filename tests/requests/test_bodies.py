"""Bodies, and filters inside bodies and query languages."""

import pytest

import apivtab
from support.profiles import rsd
from support.scripts import rows, sets

NAME = '<attr name="name" other:xPath="name" other:filter="{name}"/>'
SIZE = '<attr name="size" xs:type="integer" other:xPath="size" other:filter="low:>=;high:<="/>'


@pytest.fixture
def sent(api, connect):
    """The one request that a query makes."""

    def run(where, *columns, options=None, before="", **settings):
        api.route("/t", [])
        table = rsd("id", *columns, before=before + sets(**{"URI": "API/t", **settings}))
        rows(connect(options, t=table), f"SELECT * FROM t WHERE {where}")
        (request,) = api.requests
        return request

    return run


def test_a_whole_json_value_is_typed(sent):
    kinds = {"s": "string", "i": "integer", "d": "double", "b": "boolean", "t": "date", "none": "integer"}
    inputs = [f'<input name="{name}" xs:type="{kind}"/>' for name, kind in kinds.items()]
    body = "{" + ", ".join(f'"{name}": {{{name}}}' for name in [*kinds, "n", "zip"]) + ', "text": "{i} {nobody}"}'
    where = "s = '12' AND i = '12' AND d = 1.5 AND b = 1 AND t = '2020-01-07'"
    request = sent(where, *inputs, options={"n": 3, "zip": "007"}, method="POST", data=body)
    assert request.json == {
        **{"s": "12", "i": 12, "d": 1.5, "b": True, "t": "2020-01-07", "none": None},
        **{"n": 3, "zip": "007", "text": "12 {nobody}"},
    }


@pytest.mark.parametrize(
    ("settings", "content_type", "body"),
    [
        ({"data": '{"a": 1}'}, "application/json", b'{"a": 1}'),
        ({"data": "<a/>"}, "application/xml", b"<a/>"),
        ({"data": "<a/>", "ContentType": "text/xml; charset=utf-8"}, "text/xml; charset=utf-8", b"<a/>"),
        (
            {"data": "a=1\n  &b={unset}x", "ContentType": "FORM"},
            "application/x-www-form-urlencoded",
            b"a=1&b=%7Bunset%7Dx",
        ),
        ({"ParamName": "a", "ParamValue": "1&é"}, "application/x-www-form-urlencoded", b"a=1%26%C3%A9"),
        ({"data": "é", "Header_Name": "content-type", "Header_Value": "text/csv"}, "text/csv", "é".encode()),
        ({"ContentType": "application/json"}, "application/json", b""),
    ],
)
def test_the_content_type(sent, settings, content_type, body):
    request = sent("1", method="post", **settings)
    assert (request.method, request.headers.get_all("Content-Type"), request.body) == ("POST", [content_type], body)


def test_a_soap_envelope_written_in_place(sent):
    body = """<api:set attr="data">
    <s:Envelope xmlns:s="urn:s"><s:Body note="{name}">A &amp; B <set>{name}</set><low>{low}</low></s:Body></s:Envelope>
    </api:set>"""
    assert sent("name = '<\"&'", NAME, SIZE, before=body, method="POST").body == (
        b'<s:Envelope xmlns:s="urn:s"><s:Body note="&lt;&quot;&amp;">A &amp; B <set>&lt;&quot;&amp;</set><low></low>'
        b"</s:Body></s:Envelope>"
    )


def test_an_input_may_share_a_settings_name(sent):
    request = sent("method = 'list'", '<input name="method"/>', method="POST", data='{"method": {method}}')
    assert (request.method, request.json) == ("POST", {"method": "list"})


def test_a_range_reaches_a_body(sent):
    request = sent("size >= 3", SIZE, method="POST", data='{"range": {"gte": {low}, "lte": {high}}}')
    assert (request.target, request.json) == ("/t", {"range": {"gte": 3, "lte": None}})


def test_brackets_in_a_filter_are_literal(sent):
    attr = '<attr name="n" xs:type="integer" other:xPath="n" other:filter="n[gte]:>=;n[lt]:<"/>'
    assert sent("n > 3 AND n < 9", attr).query == {"n[gte]": "3", "n[lt]": "9"}


def test_odata(sent):
    uri = "API/t?$filter=Name eq {name | quote(sql)} and Size ge {low | def(0)}"
    assert sent("name = 'O''Hara & co'", NAME, SIZE, URI=uri).query == {
        "$filter": "Name eq 'O''Hara & co' and Size ge 0"
    }


def test_jql_with_optional_clauses(sent):
    before = f"""{sets(jql="project = A")}
        <api:check attr="_input.name">{sets(jql="[jql] AND summary ~ [_input.name | quote(backslash)]")}</api:check>
        <api:check attr="_input.low">{sets(jql="[jql] AND votes >= {low}")}</api:check>"""
    request = sent("""name = 'a"b\\'""", NAME, SIZE, before=before, method="POST", data='{"jql": "[jql]"}')
    assert request.json == {"jql": 'project = A AND summary ~ "a\\"b\\\\"'}


@pytest.mark.parametrize("query", ["query($n: String) {users(name: $n) {name}}", "{users {name}}", "{ users {name} }"])
@pytest.mark.parametrize("in_variable", [False, True])
def test_graphql_takes_values_only_as_variables(sent, query, in_variable):
    body = f'{{"query": "{"[q]" if in_variable else query}", "variables": {{"n": {{who}}, "low": {{low}}}}}}'
    inputs = ('<input name="who"/>', '<input name="name"/>')
    request = sent("who = 'a\"' AND name <> ''", *inputs, SIZE, before=sets(q=query), method="POST", data=body)
    assert request.json == {"query": query, "variables": {"n": 'a"', "low": None}}


def test_a_search_named_query_is_not_graphql(sent):
    request = sent("name = 'a b'", NAME, method="POST", data='{"query": "{name | quote(backslash)} in:title"}')
    assert request.json == {"query": '"a b" in:title'}


@pytest.mark.parametrize(
    "settings",
    [
        {"URI": "API/t?$filter=name eq '{name}'"},
        {"URI": "API/t?q=name%3A%27[_input.name | urlencode]%27"},
        {"URI": "API/t('{name}')"},
        {"data": """{"sql": "name = '{name}'"}"""},
        {"data": "<q>name = '{name}'</q>"},
        {"data": "SELECT * FROM t WHERE name = '{name}'", "ContentType": "text/plain"},
        {"Header_Name": "X-Filter", "Header_Value": "name='{name}'"},
    ],
)
@pytest.mark.parametrize("value", ["'x'' or ''1''=''1'", "'x\\'"])
def test_a_value_never_closes_a_quote(api, sent, settings, value):
    with pytest.raises(apivtab.DataError, match=r"quote\(sql\)"):
        sent(f"name = {value}", NAME, **settings)
    assert api.calls == []


def test_a_file_can_opt_out(sent):
    request = sent(
        "name = 'a/b?c=d'", NAME, URI="API/t?x=1&[_input.name | raw]", data='{"f": {f | raw}}', options={"f": "[1]"}
    )
    assert (request.target, request.json) == ("/t?x=1&a/b?c=d", {"f": [1]})


def test_placeholders_outlive_urlencode(sent):
    request = sent("name = 'a&b'", NAME, before=sets(q="n={name}&z"), URI="API/t?q=[q | urlencode]")
    assert request.query == {"q": "n=a&b&z"}


def test_a_listed_secret_that_is_missing_is_named_and_its_braces_are_not_sent(api, connect):
    table = rsd("id", URI="API/t", method="POST", data='{"login": "key {pin}"}')
    con = connect(t=table, **{"profile.toml": 'secrets = ["pin"]'})
    with pytest.raises(apivtab.MissingInput, match="Set the option pin"):
        rows(con, "SELECT * FROM t")
    assert api.calls == []

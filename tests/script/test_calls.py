"""Calls that feed calls, procedures, and the ops."""

import base64
import time
from urllib.parse import parse_qsl

import pytest

import apivtab
from support.profiles import rsd
from support.scripts import call, numbered, rows, sets, values
from support.server import Answer

PUSH = "<api:push/>"


@pytest.fixture
def projects(api):
    api.route("/projects", [{"id": 1, "name": "north"}, {"id": 2, "name": "empty"}, {"id": 3, "name": "south"}])
    api.route("/projects/1/tasks", [{"id": 10, "kind": 1, "state": "open"}, {"id": 11, "kind": 9, "state": "done"}])
    api.route("/projects/2/tasks", [])
    api.route("/projects/3/tasks", [{"id": 30, "kind": 2, "state": "open"}])


def tasks(*columns, body):
    inner = sets("detail", URI="API/projects/[project.id]/tasks") + call(body, 'input="detail" output="task"')
    listing = sets("list", URI="API/projects", RepeatElement="/") + call(inner, 'in="list" out="project"')
    return rsd('<attr name="id" xs:type="integer" other:xPath="/json/id"/>', *columns, get=listing)


def test_list_then_detail_with_computed_columns(api, connect, projects):
    body = f"""<api:setm item="kinds">\n1 = 課題\n2 = Wiki\n</api:setm>
        {sets("task", owner="[project.name]", label="[kinds.[task.kind]]")}{PUSH}"""
    con = connect(t=tasks('<attr name="owner"/>', '<attr name="label"/>', body=body))
    assert rows(con, "SELECT * FROM t LIMIT 1") == [(10, "north", "課題")]
    assert api.calls == ["/projects", "/projects/1/tasks"]
    assert rows(con) == [(10, "north", "課題"), (11, "north", None), (30, "south", "Wiki")]


def test_a_filter_goes_to_the_call_whose_rows_it_speaks_of(api, connect, projects):
    con = connect(t=tasks('<attr name="state" other:xPath="state" other:filter="state"/>', body=PUSH))
    assert values(con, "SELECT id FROM t WHERE state = 'open'") == [10, 30]
    assert api.calls == ["/projects", *(f"/projects/{n}/tasks?state=open" for n in (1, 2, 3))]


def test_a_call_in_a_catch_stands_in_for_the_one_that_failed(api, connect):
    api.route("/users", [{"state": "open"}])
    other = f'<api:catch code="404">{sets(URI="API/users")}{call()}</api:catch>'
    attr = '<attr name="state" other:xPath="state" other:filter="state"/>'
    con = connect(t=rsd(attr, URI="API/teams", get=call(PUSH + other)))
    assert values(con, "SELECT * FROM t WHERE state = 'open'") == ["open"]
    assert api.calls == ["/teams?state=open", "/users?state=open"]


def test_a_row_put_together_in_a_named_item(api, connect, projects):
    inner = sets("row", project="[p.number]", task="[t.id]", due="[t.due | allownull()]") + '<api:push item="row"/>'
    outer = sets("tasks", URI="[tasks.Pattern | replace('{number}', [p.number])]") + call(inner, 'in="tasks" out="t"')
    script = f"""{sets("tasks", Pattern="API/projects/{number}/tasks")}{sets("projects", URI="API/projects")}
        <api:set attr="projects.ElementMapPath#" value="/json/id"/>
        <api:set attr="projects.ElementMapName#" value="number"/>{call(outer, 'in="projects" out="p"')}"""
    attrs = (f'<attr name="{name}" xs:type="integer"/>' for name in ("project", "task", "due"))
    assert rows(connect(t=rsd(*attrs, get=script))) == [(1, 10, None), (1, 11, None), (3, 30, None)]


def test_bare_names_are_looked_up_down_the_stack(api, connect, projects):
    inner = sets(URI="API/projects/[id]/tasks") + call(sets(owner="[name] [_out1.id] [_out2.id] [_.id]") + PUSH)
    con = connect(t=rsd('<attr name="owner"/>', "id:integer", "name", URI="API/projects", get=call(inner)))
    assert values(con) == ["north 1 10 10", "north 1 11 11", "south 3 30 30"]


def test_a_missing_key_is_not_sent_as_nothing(api, connect):
    api.route("/projects", [{"name": "no id"}])
    with pytest.raises(apivtab.Error, match=r"project\.id has no value"):
        rows(connect(t=tasks(body=PUSH)))
    assert api.calls == ["/projects"]


@pytest.mark.parametrize("wraps", [True, False], ids=["around the call", "before the call"])
def test_log_in_then_page(api, connect, wraps):
    api.route("/login", {"access_token": "t0k3n-value"})
    api.route("/items", numbered([{"id": n, "state": "a"} for n in range(5)]))
    main = sets("main", URI="API/items?page=[page]", Header_Name="X-Auth", Header_Value="[auth.access_token]")
    main += call(sets(rows_next="[page | add]") + PUSH, 'in="main"')
    script = sets(page="[rows@next | def(1)]")
    script += sets("login", URI="API/login", method="post", data='{"pw": "[_connection.password]"}')
    script += call(main if wraps else "", 'in="login" out="auth"') + ("" if wraps else main)
    con = connect(
        {"password": 'p"w'},
        t=rsd("id:integer", '<attr name="state" other:filter="s" other:xPath="state"/>', get=script),
    )
    assert values(con, "SELECT id FROM t WHERE state = 'a'") == [0, 1, 2, 3, 4]
    login, *pages = api.requests
    assert (login.method, login.target, login.json) == ("POST", "/login", {"pw": 'p"w'})
    assert {(seen.path, seen.query["s"], seen.headers["X-Auth"]) for seen in pages} == {("/items", "a", "t0k3n-value")}


def test_a_paged_list_feeds_details(api, connect):
    api.route("/list", lambda seen: {"items": [{"id": 2}]} if seen.query else {"items": [{"id": 1}], "next": "b"})
    api.route("/items/*", lambda seen: {"id": seen.path[-1], "next": "no cursor"})
    script = sets(
        URI="API/list?after=[rows@next]", JSONPath="$.items", ElementMapPath="/next", ElementMapName="rows@next"
    )
    script += call(sets(URI="API/items/[id]", JSONPath="$") + call())
    assert values(connect(t=rsd("id:integer", get=script))) == [1, 2]
    assert api.calls == ["/list", "/items/1", "/list?after=b", "/items/2"]


def test_a_link_in_a_reply_may_follow_the_host(api, connect):
    api.route("/list", [{"href": "/items/1?full=1"}])
    api.route("/items/1", {"id": 1})
    script = call(sets(URI=api.url + "[href]") + call())
    assert values(connect(t=rsd("id:integer", URI="API/list", get=script))) == [1]
    assert api.calls[1] == "/items/1?full=1"


def test_a_procedure_has_inputs_and_results_of_its_own(api, connect):
    api.route("/login", lambda seen: {"auth": {"id": f"{seen.query['realm']}-{seen.query['who']}"}})
    api.route("/t", lambda seen: [{"id": seen.headers["X-Session"]}])
    login = f"""<api:script><api:info><input name="realm" def="main"/><input name="who"/>
        <output name="ticket" other:xPath="/auth/id"/></api:info>
        {sets(URI="API/login?realm=[realm]&who=[_input.who]", RepeatElement="/")}{call()}</api:script>"""
    body = sets(Header_Name="X-Session", Header_Value="[ticket]", URI="API/t") + call()
    table = rsd("id", '<input name="name"/>', get=call(body, op="Login.rsb?who=[_input.name]"))
    con = connect(t=table, **{"login.rsb": login})
    assert values(con, "SELECT id FROM t('a&realm=b')") == ["main-a&realm=b"]
    with pytest.raises(apivtab.Error, match="no such table"):
        rows(con, "SELECT * FROM login")


def test_a_procedure_may_page_the_table(api, connect):
    api.route("/pets", numbered([{"id": n} for n in range(3)]))
    pager = sets(page="[rows@next | def(1)]", URI="API/[resource]?page=[page]")
    pager += call(sets(rows_next="[page | add]") + PUSH)
    table = rsd("id:integer", get=sets("a", resource="pets") + call(PUSH, 'in="a"', op="pager"))
    assert values(connect(t=table, **{"pager.rsb": pager})) == [0, 1, 2]


def test_an_include_shares_variables_and_keeps_its_own_lines(api, connect):
    api.route("/v1/pets", [{"id": 1}])
    include = '<api:include file="common.rsb"/>'
    common = f"<api:script>\n{sets(URI='API/v1/[resource]')}\n</api:script>"
    con = connect(
        t=rsd("id:integer", resource="pets", before=include), bad=rsd("id", before=include), **{"common.rsb": common}
    )
    assert values(con) == [1]
    with pytest.raises(apivtab.Error, match=r"common\.rsb:2: nothing sets resource"):
        rows(con, "SELECT * FROM bad")


@pytest.mark.parametrize(
    ("op", "settings", "reply"),
    [
        ("jsonproviderGet", {}, '{"pets": [{"id": 1}]}'),
        ("apisadoExecuteJSONGet", {"XPath": "/pets"}, '{"pets": [{"id": 1}]}'),
        ("xmlproviderGet", {"XPath": "/pets/pet"}, "<pets><pet><id>1</id></pet></pets>"),
        ("csvproviderGet", {}, "name,id\nRex,1\n"),
        ("restadoGet", {"JSONPath": "$.pets[?(@.id < 2)]"}, '{"pets": [{"id": 1}, {"id": 2}]}'),
        ("restadoGet", {"Format": "XML"}, "<pets><pet><id>1</id></pet></pets>"),
        ("restadoGet", {"Format": "ndjson"}, '{"id": 1}\n'),
    ],
)
def test_each_op_reads_an_address_or_a_file(api, connect, op, settings, reply):
    api.route("/t", reply)
    files = {
        "t": rsd("id:integer", op=op, URI="API/t", **settings),
        "f": rsd("id:integer", op=op, URI="a.txt", **settings),
    }
    assert values(connect(**files, **{"a.txt": reply}), "SELECT * FROM t UNION ALL SELECT * FROM f") == [1, 1]


def test_a_heading_by_its_internal_name(connect):
    table = rsd('<attr name="price" other:internalname="Price/kg [EUR]"/>', op="csvproviderGet", URI="a.csv")
    assert values(connect(t=table, **{"a.csv": "id,Price/kg [EUR]\n1,2.50\n"})) == ["2.50"]


def test_a_login_s_token_is_masked(api, connect):
    api.route("/login", {"session": "s3ss10n-value"})
    script = call(sets(URI="API/gone?s=[session]") + call())
    with pytest.raises(apivtab.ApiError, match=r"gone\?s=\*\*\*"):
        rows(connect(t=rsd("id", URI="API/login", get=script)))


def test_numbered_row_paths_with_a_child_of_their_own(api, connect):
    api.route("/t", {"line": [{"a": 1}], "bar": [{"b": 2, "parts": [{"c": 3}, {"c": 4}]}]})
    attrs = (
        f'<attr name="{p[-1]}" xs:type="integer" other:xPath="/json/{p}"/>' for p in ("line/a", "bar/b", "bar/parts/c")
    )
    script = sets(URI="API/t", RepeatElement_1="/json/line", RepeatElement_2="/bar", SubRepeatElement_2="/bar/parts")
    assert rows(connect(t=rsd(*attrs, before=script))) == [(1, None, None), (None, 2, 3), (None, 2, 4)]


def test_sleep_waits(api, connect):
    api.route("/t", [{"id": 1}])
    con = connect(
        t=rsd("id", URI="API/t", get=sets("nap", timeout="0.2") + call("", 'in="nap"', "utiladoSleep") + call())
    )
    started = time.monotonic()
    assert values(con) == ["1"]
    assert time.monotonic() - started >= 0.2


@pytest.mark.parametrize(
    ("script", "options"),
    [
        (sets(User="ada", Password="[_connection.pin]"), {"pin": "é:1"}),
        (sets(AuthScheme="BASIC", User="{login}", Password="é:1"), {"login": "ada"}),
        (sets(AuthScheme="Basic"), {"User": "ada", "Password": "é:1"}),
    ],
)
def test_a_script_may_set_basic_credentials(api, connect, script, options):
    api.route("/t", [{"id": 1}])
    assert values(connect(options, t=rsd("id", URI="API/t", before=script))) == ["1"]
    assert api.requests[0].headers["Authorization"] == "Basic " + base64.b64encode("ada:é:1".encode()).decode()


@pytest.mark.parametrize(("scheme", "message"), [("NTLM", "ntlm as a connection option"), ("Basic", "option user")])
def test_a_scheme_that_cannot_be_met_sends_nothing(api, connect, scheme, message):
    with pytest.raises(apivtab.Error, match=message):
        rows(connect(t=rsd("id", URI="API/t", AuthScheme=scheme)))
    assert api.calls == []


@pytest.mark.parametrize("scheme", ["None", "OAuth"])
def test_an_oauth_op_gets_a_client_token(api, connect, scheme):
    api.route("/token", {"access_token": "fresh-token", "token_type": "Bearer", "expires_in": 600})
    api.route("/t", [{"id": 1}])
    body = sets(Header_Name="Authorization", Header_Value="Bearer [t.OAuthAccessToken]", URI="API/t") + call()
    options = f"OAuthGrantType=CLIENT;OAuthClientId=app;OAuthClientSecret=s3cret;OAuthAccessTokenURL={api.url}/token"
    con = connect(f"{options};AuthScheme={scheme}", t=rsd("id", get=call(body, 'out="t"', "oauthGetAccessToken")))
    assert values(con) == ["1"]
    token, fetch = api.requests
    assert dict(parse_qsl(token.body.decode()))["grant_type"] == "client_credentials"
    assert fetch.headers["Authorization"] == "Bearer fresh-token"


def test_an_oauth_op_never_spends_a_refresh_token(api, connect):
    script = sets(GrantType="REFRESH", OAuthAccessTokenURL="API/token") + call(op="utiladoRefreshOAuth")
    with pytest.raises(apivtab.Error, match=r"t\.rsd:\d+: .*apivtab login"):
        rows(connect(t=rsd("id", get=script)))
    assert api.calls == []


def test_a_login_that_answers_in_a_header(api, connect):
    api.route("/login", Answer({"user": "ada"}, headers={"X-Session": "s-12345678"}))
    api.route("/t", Answer([{"id": 1}, {"id": 2}], headers={"X-Left": "7"}))
    login = sets("a", URI="API/login", ElementMapPath="header:X-Session", ElementMapName="session")
    login += call(sets("b", URI="API/t", Header_Name="X-Session", Header_Value="[session]"), 'in="a"')
    left = '<attr name="left" xs:type="integer" other:xPath="header:X-Left"/>'
    assert rows(connect(t=rsd("id:integer", left, get=login + call(attributes='in="b"')))) == [(1, 7), (2, 7)]
    assert api.requests[1].headers["X-Session"] == "s-12345678"


SORTED = '<attr name="n" xs:type="integer" other:xPath="n" other:sortasc="sort=up"/>'
ODD, EVEN = (sets(URI=f"API/from/{start}") + call() for start in (1, 2))
SEVERAL_LISTS = {
    "in turn": ODD + EVEN,
    "in a loop": f"""<api:enum range="1..2">{sets(URI="API/from/[_value]")}{call()}</api:enum>""",
    "for each record": sets(URI="API/starts") + call(sets(URI="API/from/[n]") + call()),
    "beside each record": sets(URI="API/one") + call("<api:push/>" + sets(URI="API/rest") + call()),
}


@pytest.mark.parametrize("lists", SEVERAL_LISTS)
def test_rows_of_several_lists_are_sorted_by_sqlite(api, connect, lists):
    replies = {"from/1": [1, 3], "from/2": [2, 4], "starts": [1, 2], "one": [3], "rest": [1, 2, 4]}
    for path, numbers in replies.items():
        api.route(f"/{path}", [{"n": n} for n in numbers])
    con = connect(t=rsd(SORTED, get=SEVERAL_LISTS[lists]))
    assert values(con, "SELECT n FROM t ORDER BY n LIMIT 3") == [1, 2, 3]
    assert not any(seen.query for seen in api.requests)


def test_a_sort_reaches_whichever_call_is_chosen(api, connect):
    api.route("/from/*", [{"n": 1}])
    either = f'<api:check attr="_input.odd">{ODD}<api:else>{EVEN}</api:else></api:check>'
    con = connect(t=rsd(SORTED, '<input name="odd"/>', get=either))
    assert values(con, "SELECT n FROM t('y') ORDER BY n") == values(con, "SELECT n FROM t ORDER BY n") == [1]
    assert api.calls == ["/from/1?sort=up", "/from/2?sort=up"]

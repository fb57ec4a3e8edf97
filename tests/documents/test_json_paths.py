import json

import pytest

import apivtab
from apivtab.documents import key_step
from support.profiles import rsd

PETS = {"shop": {"name": "north"}, "pets": [{"id": 1, "tags": [{"n": "a"}, {"n": "b"}]}, {"id": 2, "tags": []}]}
ORDERS = {
    "orders": [
        {"id": 1, "lines": [{"id": 10}, {"id": 11}], "notes": ["x", "y"]},
        {"id": 2, "lines": [], "notes": ["z"]},
        {"id": 3},
    ]
}
AGGREGATE = '||other:valueFormat="aggregate"'


SLASH_PATHS = ["/json/pets", "/pets", "/pets/", "pets", "/pets/*", "/PETS", "/json/pets;"]
JSONPATHS = ["$.pets", "$.pets[*]", "$['pets']", "$..pets", "$.pets[0:]", "$.pets[?(@.id > 0)]", "$.pets;$.pets.tags"]


@pytest.mark.parametrize("rows", [None, *SLASH_PATHS, *JSONPATHS])
def test_every_spelling_of_a_row_path(select, rows):
    found = select(PETS, "id|integer", "/json/pets/id", "$.pets.tags.n", "/shop/name", "../shop/name", rows=rows)
    assert found == [(1, "1", "a", "north", "north"), (2, "2", None, "north", "north")]


@pytest.mark.parametrize("rows", [None, "/", "$.", "$", "/json", "/*", "$[*]"])
def test_an_array_at_the_root(select, rows):
    assert select([{"id": "a"}, {"id": "b"}], "id", "/json/id", rows=rows) == [("a", "a"), ("b", "b")]


@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("tags[1]/n", ["b", None]),
        ("tags[-1]/n", ["b", None]),
        ("tags", ['[{"n":"a"},{"n":"b"}]', "[]"]),
        ("tags[*]/n", ['["a","b"]', None]),
        ("tags[n='b']", ['{"n":"b"}', None]),
        ("$.pets[*].tags[?(@.n != 'a')].n", ["b", None]),
        ("@.tags[0].n", ["a", None]),
        ("/json/pets[0]/id", ["1", "1"]),
        ("/json/pets/*/id", ["1", "2"]),
        ("/json/shop", ['{"name":"north"}'] * 2),
        ("name()", ["pets", "pets"]),
        ("TAGS/N", ["a", None]),
        ("id/deeper", [None, None]),
        ("tags/n" + AGGREGATE, ['"a"', None]),
        (".//n" + AGGREGATE, ['["a","b"]', None]),
    ],
)
def test_column_paths(select, path, values):
    assert [row[0] for row in select(PETS, path, "id", rows="/pets")] == values


def test_the_exact_spelling_wins_in_each_record(select):
    records = [{"id": 1, "ID": 9}, {"ID": 2}, {"Id": 3}, {"id": None, "ID": 9}, {}]
    assert select(records, "id|integer") == [(1,), (2,), (3,), (None,), (None,)]


def test_two_columns_that_differ_only_in_case_never_lend_each_other_a_value(api, connect):
    api.route("/t", [{"id": 1, "ID": 5}, {"id": 2}, {"ID": 6}])
    con = connect(t=rsd("id:integer", '<attr name="other" xs:type="integer" other:xPath="ID"/>', URI="API/t"))
    assert con.execute("SELECT * FROM t").fetchall() == [(1, 5), (2, None), (None, 6)]
    assert con.execute("SELECT other FROM t").fetchall() == [(5,), (None,), (6,)]


def test_any_key_can_be_a_step(select):
    keys = ["meta.user", "a/b", "a[0]", "*", "..", "it's", 'q"', " pad ", "名前", "name()", "@id", "a;b"]
    record = {key: str(number) for number, key in enumerate(keys)}
    specs = map(key_step, keys)
    assert select([record], *specs) == [tuple(record.values())]


def test_dollar_is_the_row_when_no_column_would_read_it(select):
    assert select(PETS, "$.id", "$.tags[0].n", rows="$.pets") == [("1", "a"), ("2", None)]


def test_rows_that_are_arrays_or_scalars(select):
    candles = {"data": [[1, 2.5], [2]]}
    assert select(candles, "[0]|integer", "/json/data[1]|double", rows="/data") == [(1, 2.5), (2, None)]
    assert select(candles, "[0]|integer") == [(1,), (2,)]
    assert select({"ids": [7, None, "x"]}, ".|integer", rows="/ids") == [(7,), (None,), ("x",)]
    assert select([{"page": 1}, [{"id": 5}, {"id": 6}]], "id", "$[0].page", rows="$[1]") == [("5", "1"), ("6", "1")]


def test_replies_keyed_by_data(select):
    rates = {"base": "EUR", "rates": {"USD": 1.1, "error": 2}}
    assert select(rates, "/json/base", "name()", ".|double", rows="/rates/*") == [
        ("EUR", "USD", 1.1),
        ("EUR", "error", 2),
    ]
    groups = {"by": {"a": [{"id": 1}, {"id": 2}], "b": [{"id": 3}]}}
    expected = [("a", 1), ("a", 2), ("b", 3)]
    assert select(groups, "name()", "id|integer", rows="/by/*") == expected
    assert select(groups, "../name()", "id|integer", rows="/by/*/*") == expected


def test_no_element_of_a_nested_array_is_lost(select):
    assert select({"data": [[{"id": 1}, {"id": 2}], [{"id": 3}]]}, "id|integer", rows="/data") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("rows", ["/orders/lines", "$..lines", "$.orders[*].lines[*]"])
def test_an_ancestor_is_the_rows_own(select, rows):
    reply = {"orders": [{"id": 1, "lines": [{"id": 10}]}, {"id": 2, "lines": [{"id": 20}, {"id": 21}]}]}
    found = select(reply, "/json/orders/id|integer", "../id|integer", "/orders/lines/id|integer", rows=rows)
    assert found == [(1, 1, 10), (2, 2, 20), (2, 2, 21)]


@pytest.mark.parametrize(
    "paths", [("/orders/id", "/orders/lines/id"), ("id", "lines/id"), ("../id", "id"), ("id", "/json/orders/lines/id")]
)
@pytest.mark.parametrize(
    "settings",
    [
        {"rows": "/orders", "SubRepeatElement": "lines"},
        {"rows": "/orders", "SubRepeatElement": "/json/orders/lines"},
        {"rows": "$.orders;$.orders.lines", "DataModel": "FlattenedDocuments"},
        {"rows": "/orders/*;/orders/lines/*", "DataModel": "FlattenedDocuments"},
        {"RepeatElement#1": "/orders", "RepeatElement#2": "/orders/lines"},
    ],
)
def test_children_join_their_parents(select, paths, settings):
    assert select(ORDERS, *paths, **settings) == [("1", "10"), ("1", "11"), ("2", None), ("3", None)]


def test_flattened_siblings_are_crossed(select):
    rows = "/orders;/orders/lines;/orders/notes"
    found = select(ORDERS, "id", "lines/id", "notes", rows=rows, DataModel="FlattenedDocuments")
    crossed = [("1", line, note) for line in ("10", "11") for note in "xy"]
    assert found == [*crossed, ("2", None, "z"), ("3", None, None)]


def test_sibling_arrays_follow_each_other(select):
    reply = {"n": 2, "cats": [{"name": "Tom"}], "dogs": [{"name": "Rex"}]}
    found = select(reply, "name", "name()", "/json/dogs/name", "/json/n", rows="/cats;/dogs")
    assert found == [("Tom", "cats", None, "2"), ("Rex", "dogs", "Rex", "2")]


@pytest.mark.parametrize("reply", [PETS, [1, 2], [], '"text"', {"error": "kept as data"}])
def test_the_whole_reply_is_one_row(select, reply):
    [(text,)] = select(reply, "/" + AGGREGATE)
    assert json.loads(text) == ("text" if reply == '"text"' else reply)


@pytest.mark.parametrize(
    ("reply", "ids"),
    [
        ({"links": [{"rel": "self"}], "result": {"items": [{"id": "a"}, {"id": "b"}]}}, ["a", "b"]),
        ({"id": "a", "name": "lone", "tags": [{"label": "x"}]}, ["a"]),
        ({"id": "a", "name": "lone", "tags": []}, ["a"]),
        ({"data": {"id": "a"}}, ["a"]),
        ({"id": "request", "data": [{"id": "a"}]}, ["a"]),
        ({"id": "request", "data": []}, []),
        ({"data": [], "links": [{"rel": "self"}]}, []),
        ({"data": None}, []),
        ({}, []),
    ],
)
def test_detection(select, reply, ids):
    assert [row[0] for row in select(reply, "id", "name")] == ids


@pytest.mark.parametrize(("data", "count"), [(None, 0), ({}, 0), ([], 0), ({"id": 0}, 1), ([{"id": 0}, {}], 2)])
def test_detection_makes_no_row_from_an_empty_page(select, data, count):
    assert len(select({"total": 0, "data": data}, "/json/data/id", "/json/data/name", "/json/total")) == count


@pytest.mark.parametrize(
    ("rows", "pages"),
    [
        ("/orders/lines", [{"id": n, "lines": [{"id": n}, {"id": n}][: n % 3]} for n in range(6)]),
        ("$.orders[?(@.keep == true)]", [{"id": n, "keep": n in (0, 5)} for n in range(6)]),
    ],
)
def test_offsets_count_what_the_server_counts(table, rows, pages):
    def answer(seen):
        return {"orders": pages[int(seen.query.get("at", 0)) :][:2]}

    found = table(answer, "id|integer", rows=rows, pageoffsetparam="at").execute("SELECT * FROM t").fetchall()
    assert [row[0] for row in found] == ([1, 2, 2, 4, 5, 5] if "lines" in rows else [0, 5])


@pytest.mark.parametrize("path", ["a[0", "a[position()>1]", "name()/a", "/..", "a/last()", "$.a[?(@.n >)]", "$..*"])
def test_a_bad_path_is_named_with_its_line(api, select, path):
    with pytest.raises(apivtab.ProgrammingError, match=r"t\.rsd:3: .*(cannot be used|cannot be read)"):
        select([], path)
    assert not api.requests

"""Profiles, their files, and what is sent for them."""

import json
import threading
import zipfile

import pytest

from support.profiles import rsd
from support.server import Answer

PETS = rsd("id:integer", URI="pets.json")


def names(visitor):
    return [profile["name"] for profile in visitor.call("GET")["profiles"]]


def test_a_folder_of_profiles(start_studio, folder, tmp_path):
    (folder / "pets.rsd").write_text(PETS)
    (tmp_path / "notes").mkdir()
    visitor = start_studio(tmp_path)
    visitor.call("POST", body={"name": "zoo"})
    assert names(visitor) == ["shop", "zoo"]
    for taken in ("SHOP", "notes"):
        visitor.call("POST", body={"name": taken}, status=409)
    visitor.call("PATCH", "zoo", body={"name": "farm"})
    (folder / "README.txt").write_text("not the studio's")
    visitor.call("DELETE", "shop")
    assert names(visitor) == ["farm"]
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["README.txt", "profile.toml"]


def test_the_folder_that_it_was_started_on_stays(visitor, folder):
    visitor.call("DELETE", "shop", status=400)
    visitor.call("PATCH", "shop", body={"name": "other"}, status=400)
    assert folder.is_dir()


def test_an_upload_replaces_a_file_only_when_asked(visitor, folder):
    visitor.call("PUT", "shop", "files", "pets.json", body=b"[1]")
    visitor.call("PUT", "shop", "files", "PETS.json", body=b"[2]", status=409)
    visitor.call("PUT", "shop", "files", "PETS.json", body=b"[3]", query="?replace")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"pets.json": "[3]"}


def test_a_broken_file_fails_only_its_own_table(visitor, folder):
    (folder / "pets.rsd").write_text(PETS)
    (folder / "bad.rsd").write_text("<api:script>\n<api:info")
    bad, pets = visitor.call("GET", "shop")["tables"]
    assert bad["fault"].startswith("bad.rsd:2: ")
    assert (pets["fault"], pets["columns"]) == ("", ["id"])


@pytest.mark.parametrize("kind", ["apip", "rsd"])
def test_an_archive_or_one_file_is_tried_and_nothing_is_written_beside_it(start_studio, tmp_path, api, kind):
    api.route("/pets", [{"id": 1}])
    source, text = tmp_path / f"shop.{kind}", rsd("id:integer", URI="{BaseURL}/pets")
    if kind == "rsd":
        source.write_text(text)
    else:
        with zipfile.ZipFile(source, "w") as archive:
            archive.writestr("shop.rsd", text)
    visitor = start_studio(source)
    visitor.call("PATCH", "shop", "options", body={"options": {"BaseURL": api.url}})
    assert visitor.post("form/preview", form=visitor.open("shop.rsd")[1])["grid"]["rows"] == [[["1"]]]
    assert visitor.post("sql", run="1", sql="SELECT id FROM shop")["result"]["rows"] == [[["1"]]]
    visitor.post("text/save", file="other.rsd", text=text, status=400)
    assert list(tmp_path.iterdir()) == [source]


def test_a_bundled_profile_is_only_read(start_studio, api):
    visitor = start_studio("exchangerates", options={"baseurl": api.url})
    assert [table["required"] for table in visitor.call("GET", "exchangerates")["tables"]] == [
        ["start_at", "end_at"],
        [],
    ]
    assert "can only be read" in visitor.call("PUT", "exchangerates", "files", "a.json", body=b"[]", status=400)


def test_each_place_and_source_of_a_parameter(visitor, api):
    api.route("/*", [{"id": 1}])
    parameters = [
        {"name": "owner", "place": "path", "example": "a/b"},
        {"name": "day", "kind": "refdate", "value": "YYYYMMDD"},
        {"name": "lang", "kind": "option"},
        {"name": "X-Mode", "place": "header", "kind": "constant", "value": "full"},
        {"name": "n", "place": "body", "type": "integer", "value": "3"},
    ]
    draft = {"name": "t", "method": "POST", "address": f"{api.url}/{{owner}}/pets", "parameters": parameters}
    answer = visitor.post("form/send", form={"draft": draft, "options": {"lang": "fi", "RefDate": "2020-01-07"}})
    seen = api.requests[0]
    assert (seen.method, seen.target, seen.json) == ("POST", "/a%2Fb/pets?day=20200107&lang=fi", {"n": 3})
    assert ["X-Mode", "full"] in answer["reply"]["log"][0]["request_headers"]


def test_a_refusal_is_shown_with_its_reply(visitor, api):
    api.route("/pets", Answer({"message": "who are you?"}, 401, {"WWW-Authenticate": "Bearer"}))
    reply = visitor.post("form/send", form={"draft": {"name": "", "address": f"{api.url}/pets"}})["reply"]
    assert (reply["status"], json.loads(reply["text"])) == (401, {"message": "who are you?"})
    assert "who are you?" in reply["error"]
    assert ["www-authenticate", "Bearer"] in reply["log"][0]["reply_headers"]


def test_half_a_surrogate_pair_is_shown_as_the_engine_reads_it(visitor, api):
    api.route("/pets", b'[{"name": "\\ud800x"}]')
    answer = visitor.post("form/send", form={"draft": {"name": "t", "address": f"{api.url}/pets"}})
    assert answer["fields"]["tree"]["children"][0]["example"] == "\ufffdx"


def test_a_missing_input_asks_for_a_value_to_try(visitor, api):
    error = visitor.post("form/send", form={"draft": {"name": "t", "address": f"{api.url}/{{id}}"}}, status=400)
    assert (error, api.calls) == ("t: id has no value. Give it a value to try.", [])


def test_send_runs_the_script_that_the_form_does_not_show(visitor, folder, api):
    api.route("/v2/pets", [{"id": 1}])
    (folder / "common.rsb").write_text('<api:script><api:set attr="v" value="v2"/></api:script>')
    script = f'<api:include file="common.rsb"/><api:set attr="URI" value="{api.url}/[v]/pets"/>'
    (folder / "pets.rsd").write_text(rsd("id", before=script))
    form = visitor.open("pets.rsd")[1]
    assert [node["name"] for node in visitor.post("form/send", form=form)["fields"]["tree"]["children"]] == ["id"]
    assert visitor.post("form/prove", form=form)["verdict"]["paging"] == "single"
    assert api.calls == ["/v2/pets"] * 2


def test_sql_shows_a_part_as_a_part_and_keeps_large_numbers_exact(visitor, folder, api):
    api.route("/n", lambda seen: [{"id": 2**62 + int(seen.query["page"]) * 300 + n} for n in range(300)])
    (folder / "n.rsd").write_text(rsd("id:integer", URI=f"{api.url}/n", pagenumberparam="page", pagesize=300))
    outcome = visitor.post("sql", run="1", sql="CREATE TEMP VIEW v AS SELECT id FROM n; SELECT * FROM v")
    result = outcome["result"]
    assert (len(result["rows"]), result["cut"], result["rows"][1]) == (500, True, [[str(2**62 + 301)]])
    assert sorted((each["url"], each["rows"]) for each in outcome["requests"])[:2] == [
        (f"{api.url}/n?page={page}", 300) for page in (1, 2)
    ]


def test_a_failed_statement_has_its_requests_and_no_rows(visitor, folder, api):
    api.route("/n", lambda seen: [{"id": 1}] if seen.query["page"] == "1" else Answer("no", 400))
    (folder / "n.rsd").write_text(rsd("id", URI=f"{api.url}/n", pagenumberparam="page"))
    outcome = visitor.post("sql", run="1", sql="SELECT * FROM n")
    assert outcome["result"] is None
    assert "400" in outcome["error"]
    assert [each["status"] for each in outcome["requests"][:2]] == [200, 400]


def test_stop_ends_a_statement(visitor, folder):
    (folder / "pets.rsd").write_text(PETS)
    endless, outcomes = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n", []
    running = threading.Thread(target=lambda: outcomes.append(visitor.post("sql", run="7", sql=endless)), daemon=True)
    running.start()
    for _ in range(200):
        visitor.post("sql/stop", run="7")
        running.join(0.05)
        if outcomes:
            break
    assert "interrupted" in outcomes[0]["error"]

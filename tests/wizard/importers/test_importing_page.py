import pytest

from support.cli import run
from support.docs import example, examples

PETS = [{"id": 1, "name": "Tom", "kind": "cat"}, {"id": 2, "name": "Rex", "kind": "dog"}]


def pets(seen):
    chosen = [pet for pet in PETS if seen.query.get("kind") in (None, pet["kind"])]
    return {"total": len(chosen), "pets": chosen[int(seen.query.get("offset", 0)) :]}


@pytest.mark.parametrize("heading", ["curl", "OpenAPI"])
def test_the_examples_print_what_the_page_shows(api, tmp_path, monkeypatch, heading):
    def local(text):
        return text.replace("https://api.example.com", api.url)

    api.route("/pets", pets)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "openapi.yaml").write_text(local(example("importing.md", "OpenAPI", "yaml")))
    for arguments, printed in examples("importing.md", heading, "console")[0].commands:
        ran = run(*map(local, arguments[1:]), env={"SHOP_TOKEN": "an-example-token"})
        assert ran.code == 0, ran.err
        assert ran.out.replace("\r\n", "\n") == printed or not printed
    assert api.requests[-1].query["kind"] == "dog"

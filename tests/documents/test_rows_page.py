"""The examples of docs/rows.md."""

import re

import pytest

from support.docs import ROOT, examples
from support.profiles import GET

REPLIES, FILES, TABLES = (examples("rows.md", language=language) for language in ("json", "xml", "text"))
DATE_FORMATS = re.findall(r"^\| `(.+)` \| `(.+)` \| `(.+)` \|$", (ROOT / "docs" / "rows.md").read_text("utf-8"), re.M)


@pytest.mark.parametrize(("reply", "file", "printed"), list(zip(REPLIES, FILES, TABLES, strict=True)))
def test_a_reply_and_a_file_give_the_table(api, connect, reply, file, printed):
    api.route("/t", reply.text)
    get = f'<api:script method="GET">{GET.format(op="jsonproviderGet")}</api:script>'
    cursor = connect(t=f'<api:script>{file.text}<api:set attr="URI" value="API/t"/>{get}</api:script>').execute(
        "SELECT * FROM t"
    )
    found = [[column[0] for column in cursor.description]]
    found += [["NULL" if value is None else str(value) for value in row] for row in cursor]
    assert found == [[cell.strip() for cell in line.split("|")] for line in printed.text.splitlines()]


@pytest.mark.parametrize(("pattern", "value", "instant"), DATE_FORMATS)
def test_date_formats(select, pattern, value, instant):
    assert select([value], f'.|datetime|other:format="{pattern}"') == [(instant,)]

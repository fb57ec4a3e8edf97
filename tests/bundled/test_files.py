import re

import pytest

import apivtab
from support.docs import ROOT

NAMES = ["github", "stripe", "slack", "jira", "datasette", "s3"]


@pytest.mark.parametrize("name", NAMES)
def test_a_profile_loads_cleanly_and_the_manual_names_its_tables(bundled, api, name):
    connection = bundled(name, api.url)
    assert not connection.faults
    assert [warning for table in connection.tables.values() for warning in table.endpoint.warnings] == []
    section = re.search(rf"(?ims)^## {name}$(.*?)(?:^## |\Z)", (ROOT / "docs/profiles.md").read_text())[1]
    assert sorted(re.findall(r"(?m)^\| `(\w+)`", section)) == sorted(connection.tables)
    assert api.requests == []


@pytest.mark.parametrize(
    ("name", "options", "table", "address"),
    [
        ("github", {}, "my_repos", "https://api.github.com/user/repos?"),
        ("stripe", {}, "charges", "https://api.stripe.com/v1/charges?"),
        ("slack", {}, "users", "https://slack.com/api/users.list?"),
        ("s3", {"AwsRegion": "eu-west-3"}, "objects('b')", "https://s3.eu-west-3.amazonaws.com/b?"),
    ],
)
def test_the_plan_names_the_hosted_service(name, options, table, address):
    with apivtab.connect(name, options) as connection:
        (scan,) = connection.explain(f"SELECT * FROM {table}")
    assert scan.requests[0].startswith(f"GET {address}")


@pytest.mark.parametrize(("name", "table"), [("jira", "issues"), ("datasette", "databases")])
def test_a_profile_with_no_address_of_its_own_asks_for_one(name, table):
    with apivtab.connect(name) as connection, pytest.raises(apivtab.MissingInput, match=r"(?i)option baseurl"):
        connection.execute(f"SELECT * FROM {table}")

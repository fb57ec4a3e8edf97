import operator

import pytest
from bundled.checks import TOKEN, as_on_a_copy, column, moment, page_of

import apivtab
from support.docs import example
from support.server import Answer

STATUSES = ["draft", "open", "paid", "uncollectible", "void"]
LISTS = {
    "customers": [{"id": f"cus_{n}", "email": f"a+{n}@example.com", "metadata": {}} for n in range(2)],
    "charges": [
        {"id": f"ch_{n}", "customer": f"cus_{n % 2}", "amount": n * 100, "amount_refunded": 0, "paid": n != 9}
        for n in range(10)
    ],
    "invoices": [
        {"id": f"in_{n}", "status": STATUSES[n % 5], "due_date": n % 2 * (1580000000 + n) or None} for n in range(10)
    ],
}


def listed(seen):
    if seen.headers["Authorization"] != f"Bearer {TOKEN}":
        return Answer({"error": {"message": "Invalid API Key provided"}}, 401)
    query, records = seen.query, LISTS[seen.path.removeprefix("/v1/")]
    records = [r | {"created": int(moment(n * 12).timestamp()), "currency": "eur"} for n, r in enumerate(records)][::-1]
    after = query.pop("starting_after", None)
    del query["limit"]
    for parameter, value in query.items():
        name, _, bound = parameter.rstrip("]").partition("[")
        if name not in records[0] or (name == "status" and value not in STATUSES):
            return Answer({"error": {"message": f"Invalid {parameter}"}}, 400)
        holds = {"gte": operator.ge, "lte": operator.le, "": operator.eq}[bound]
        records = [r for r in records if r[name] is not None and holds(r[name], int(value) if bound else value)]
        if not records:
            break
    page, following = page_of(records, after and [record["id"] for record in records].index(after) + 1)
    return {"object": "list", "data": page, "has_more": following is not None}


@pytest.fixture
def stripe(api, bundled):
    api.route("/v1/*", listed)
    return bundled("stripe", api.url, Token=TOKEN)


def test_pages_go_on_from_the_last_id(stripe, api):
    assert column(stripe, "SELECT created FROM charges")[::9] == ["2020-01-05 12:00:00", "2020-01-01 00:00:00"]
    assert [seen.query.get("starting_after") for seen in api.requests] == [None, "ch_6", "ch_2"]
    assert api.requests[0].headers["Stripe-Account"] is None


@pytest.mark.parametrize(
    ("table", "rest", "sent", "requests"),
    [
        ("customers", "WHERE email = 'a+1@example.com'", {"email": "a+1@example.com"}, 1),
        ("charges", "WHERE customer = 'cus_1'", {"customer": "cus_1"}, 2),
        ("charges", "WHERE created > '2020-01-04 00:00:00'", {"created[gte]": "1578095999"}, 1),
        ("charges", "WHERE created = '2020-01-04 00:00:00'", {"created[lte]": "1578096001"}, 1),
        ("charges", "ORDER BY created DESC LIMIT 3", {}, 1),
        ("charges", "ORDER BY created LIMIT 3", {}, 3),
        ("invoices", "WHERE status = 'void'", {"status": "void"}, 1),
        ("invoices", "WHERE status IN ('open', 'overdue')", {}, 4),
        ("invoices", "WHERE due_date < '2020-01-26 00:53:25'", {"due_date[lte]": "1580000006"}, 1),
    ],
)
def test_pushdown_saves_requests_and_loses_nothing(stripe, api, table, rest, sent, requests):
    seen = as_on_a_copy(stripe, api, table, rest)
    assert len(seen) <= requests and sent.items() <= seen[0].query.items()


def test_credentials(stripe, bundled, api):
    with pytest.raises(apivtab.OptionError, match="APIVTAB_STRIPE_TOKEN"):
        column(bundled("stripe", api.url), "SELECT * FROM charges")
    with pytest.raises(apivtab.AuthError, match="Invalid API Key"):
        column(bundled("stripe", api.url, Token="dummy-wrong"), "SELECT * FROM charges")
    column(bundled("stripe", api.url, Token=TOKEN, StripeAccount="acct_1"), "SELECT * FROM customers")
    assert api.requests[-1].headers["Stripe-Account"] == "acct_1"


def test_the_manuals_example(stripe):
    assert stripe.execute(example("profiles.md", "Stripe", "sql")).fetchall() == [
        ("a+0@example.com", "eur", 1800),
        ("a+1@example.com", "eur", 1200),
    ]

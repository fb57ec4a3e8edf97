"""A table with a column of each type."""

from support.profiles import rsd

THINGS = [
    {"id": 1, "n": 2**53 + 1, "price": 0.1234567890123, "ok": True, "day": "2020-01-07", "at": "2020-01-07T10:00:00Z"},
    {"id": 2, "n": 5, "price": 2, "ok": False, "day": "2020-01-08", "at": "2020-01-07T12:00:00.250+01:00"},
    {"id": 3, "name": "Zoë", "clock": "10:30:00"},
    {"id": 4, "n": 7, "price": 4.5, "ok": True, "day": "2020-01-09", "at": "2020-01-08T00:00:00Z"},
]
MISFIT = {
    "id": 9,
    "n": "3.5",
    "price": "12345678901234567890.123",
    "ok": "maybe",
    "day": "2020-02-30",
    "at": "never",
    "clock": "1230",
}


def things_file(path):
    return rsd(
        '<attr name="id" xs:type="integer" key="true" desc="Its number."/>',
        "n:long",
        "price:decimal",
        '<attr name="ok" xs:type="boolean" other:xPath="ok" other:filter="ok"/>',
        "day:date",
        '<attr name="at" xs:type="datetime" other:xPath="at" other:filter="since:>=,>"/>',
        "clock:time",
        "name",
        '<input name="kind"/>',
        URI=f"API/{path}?kind={{kind}}&asof={{refdate:YYYY-MM-DD}}",
        RepeatElement="/rows",
        pagetokenpath="/next",
        pagetokenparam="after",
    )

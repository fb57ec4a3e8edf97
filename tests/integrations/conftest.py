import pytest
from integrations.things import MISFIT, THINGS, things_file


@pytest.fixture
def things(api, profile):
    """A profile whose table `things` has two pages of rows, and whose `odd` has a misfit in each typed column."""

    def page(seen):
        start = int(seen.query.get("after", 0))
        return {"rows": THINGS[start : start + 2], "next": start + 2 if start + 2 < len(THINGS) else None}

    api.route("/things", page)
    api.route("/odd", {"rows": [THINGS[0], MISFIT]})
    return profile(things=things_file("things"), odd=things_file("odd"))


@pytest.fixture
def make_engine():
    import sqlalchemy

    made = []

    def make(url="apivtab://", **arguments):
        made.append(sqlalchemy.create_engine(url, **arguments))
        return made[-1]

    yield make
    for engine in made:
        engine.dispose()


@pytest.fixture
def engine(make_engine, things):
    return make_engine(connect_args={"profile": things})

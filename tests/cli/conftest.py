import threading

import pytest

from apivtab.demo import running
from support.profiles import rsd


@pytest.fixture(scope="session")
def demo():
    with running() as address:
        yield address


@pytest.fixture
def serve(api, profile):
    """`serve(page, page...)` gives a profile whose table `t(id, name)` has those pages, each a list or a handler."""

    def serve_pages(*pages):
        def answer(seen):
            number = int(seen.query.get("page", 0))
            page = pages[number](seen) if callable(pages[number]) else pages[number]
            following = f"/t?page={number + 1}" if number + 1 < len(pages) else None
            return {"rows": page, "next": following} if isinstance(page, list) else page

        api.route("/t", answer)
        return profile(t=rsd("id:integer", "name", URI="API/t", RepeatElement="/json/rows", pageurlpath="/json/next"))

    return serve_pages


@pytest.fixture
def held():
    """A page that is not answered until `held.release()`, or the end of the test."""

    def page(_):
        page.asked.set()
        released.wait(30)
        return [{"id": 99, "name": "last"}]

    released = threading.Event()
    page.asked, page.release = threading.Event(), released.set
    yield page
    released.set()

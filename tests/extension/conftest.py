import threading

import apsw
import pytest
from extension.hosts import Shell, needs

from apivtab.sqlite.extension.library import loadable_path


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """The library that the install built."""
    needs("cc")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        return loadable_path()


@pytest.fixture
def start_shell(library):
    started = []

    def start(*arguments, library=library, **popen):
        started.append(Shell(library, *arguments, **popen))
        return started[-1]

    yield start
    for shell in started:
        shell.close()


@pytest.fixture
def shell(start_shell):
    return start_shell()


@pytest.fixture
def db(library):
    """A host with the newest SQLite, in this process."""
    connection = apsw.Connection(":memory:")
    connection.enable_load_extension(True)
    connection.load_extension(str(library))
    yield connection
    connection.close(True)


@pytest.fixture
def silence(api):
    """`/silent` does not answer until the test is over."""
    over = threading.Event()
    api.route("/silent", lambda _: over.wait(30) and [])
    yield
    over.set()

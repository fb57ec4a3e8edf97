import pytest

import apivtab


@pytest.fixture
def bundled():
    """`bundled(name, address, **options)` opens a bundled profile, always against a loopback address."""
    opened = []

    def open_bundled(name, address, **options):
        assert address.startswith("http://127.0.0.1:")
        opened.append(apivtab.connect(name, {"BaseURL": address, "RateLimit": "10000/s", **options}))
        return opened[-1]

    yield open_bundled
    for connection in opened:
        connection.close()

import pytest

import apivtab
from support.cli import run


class Made:
    """What `apivtab new` printed and wrote."""

    def __init__(self, ran, folder, options):
        self.code, self.out, self.err, self.folder = ran.code, ran.out, ran.err, folder
        self._options = options

    @property
    def text(self):
        return (self.folder / "t.rsd").read_text(encoding="utf-8")

    @property
    def columns(self):
        with apivtab.connect(self.folder, self._options) as connection:
            return {each.name: each for each in connection.tables["t"].endpoint.columns if not each.hidden}

    def query(self, sql="SELECT * FROM t"):
        assert self.code == 0, self.err
        with apivtab.connect(self.folder, self._options) as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture
def new(api, tmp_path):
    """`new("/pets", Token="x")` runs the command for the table t. A source that starts with / is on the server."""

    def make(source, *args, **options):
        source = api.url + source if isinstance(source, str) and source.startswith("/") else source
        given = [part for name, value in options.items() for part in ("-o", f"{name}={value}")]
        folder = tmp_path / "shop"
        return Made(run("new", source, "-p", folder, "--name", "t", *given, *args), folder, None)

    return make

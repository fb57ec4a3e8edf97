import json
from contextlib import closing

import pytest

import apivtab
from support.cli import run


class Imported:
    """What `apivtab import openapi` printed and wrote."""

    def __init__(self, ran, folder):
        self.code, self.out, self.err, self.folder = ran.code, ran.out, ran.err, folder

    @property
    def tables(self):
        return sorted(path.stem for path in self.folder.glob("*.rsd"))

    def columns(self, table, *, hidden=False):
        with closing(apivtab.connect(self.folder)) as connection:
            return {c.name: c.kind.name for c in connection.tables[table].endpoint.columns if c.hidden == hidden}

    def query(self, sql, /, **options):
        assert self.code == 0, self.err
        with closing(apivtab.connect(self.folder, options)) as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture
def import_source(tmp_path):
    def run_import(source, *more):
        ran = run("import", "openapi", source, "-p", tmp_path / "shop", *more)
        assert "fault in apivtab" not in ran.err
        return Imported(ran, tmp_path / "shop")

    return run_import


@pytest.fixture
def import_text(api, tmp_path, import_source):
    """`API/` stands for the server."""

    def run_import(text, *more):
        (file := tmp_path / "spec" / "openapi").parent.mkdir(exist_ok=True)
        file.write_bytes(text.replace("API/", f"{api.url}/").encode())
        return import_source(file, *more)

    return run_import


@pytest.fixture
def import_paths(import_text):
    """Imports an OpenAPI 3 document that has these GET operations, and any further members."""

    def run_import(operations, *more, **members):
        paths = {path: {"get": operation} for path, operation in operations.items()}
        return import_text(
            json.dumps({"openapi": "3.1.0", "servers": [{"url": "API/"}], "paths": paths, **members}), *more
        )

    return run_import

"""shillelagh, with an adapter that pages lazily and makes its rows as the script does."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import requests
from shillelagh.adapters.base import Adapter
from shillelagh.adapters.registry import registry
from shillelagh.backends.apsw.db import connect
from shillelagh.fields import Field, Float, Integer, String
from shillelagh.filters import Equal

from benchmarks.contenders import script
from benchmarks.shapes import SHAPES
from benchmarks.workloads import Workload

_FIELDS = {"integer": Integer, "boolean": Integer, "double": Float}


def run(workload: Workload, url: str, folder: Path) -> list[script.Row]:
    session = requests.Session()
    names, row = script.row_maker(workload)
    types = {column.name: column.type for column in SHAPES[workload.api.shape].columns}

    class Paged(Adapter):
        safe = True

        @staticmethod
        def supports(uri: str, fast: bool = True, **kwargs: Any) -> bool:
            return uri in ("items", "children")

        @staticmethod
        def parse_uri(uri: str) -> tuple[str]:
            return (uri,)

        def __init__(self, table: str) -> None:
            self.table = table
            self.columns: dict[str, Field] = {name: _FIELDS.get(types[name], String)() for name in names}
            if table == "children":
                self.columns["parent_id"] = Integer(filters=[Equal], exact=True)

        def get_columns(self) -> dict[str, Field]:
            return self.columns

        def get_cost(self, filtered_columns: list[Any], *args: Any, **kwargs: Any) -> float:
            return 1 if filtered_columns else 1e9

        def get_data(self, bounds: dict[str, Any], order: Any, **kwargs: Any) -> Iterator[dict[str, Any]]:
            if self.table == "children":
                pages = iter([script.get(session, f"{url}/items/{bounds['parent_id'].value}/children").json()["data"]])
            else:
                pages = script.item_pages(session, url, workload.api)
            for number, record in enumerate(record for page in pages for record in page):
                yield dict(zip(names, row(record), strict=True), rowid=number)

    registry.add("paged", Paged)
    cursor = connect(":memory:", adapters=["paged"]).cursor()
    if workload.keys:
        cursor.execute("CREATE TABLE keys (id INTEGER PRIMARY KEY)")
        cursor.execute("INSERT INTO keys VALUES " + ", ".join(f"({key})" for key in range(1, workload.keys + 1)))
    return cursor.execute(workload.query).fetchall()

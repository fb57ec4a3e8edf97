"""The RSD files that describe a workload's API."""

from pathlib import Path

from benchmarks.shapes import SHAPES, Column
from benchmarks.workloads import Api

_PAGING = {
    "offset": {"pageoffsetparam": "offset", "pagetotalpath": "{root}/total"},
    "page": {"pagenumberparam": "page"},
    "cursor": {"pagetokenpath": "{root}/next", "pagetokenparam": "after"},
    "scripted": {"EnablePaging": "true", "URI": "{url}/items?page=[rows@next | def(1)]"},
}
_NEXT_PAGE = '<api:set attr="rows@next" value="[rows@next | def(1) | add(1)]"/>'


def write_profile(folder: Path, api: Api, url: str) -> None:
    columns = SHAPES[api.shape].columns
    root, rows = ("/page", "/page/data/item") if api.format == "xml" else ("/json", "/json/data")
    paging = {name: value.format(root=root, url=url) for name, value in _PAGING[api.paging].items()}
    items = {"URI": f"{url}/items", "RepeatElement": rows} | paging
    children = {"URI": f"{url}/items/{{parent_id}}/children", "RepeatElement": rows}
    folder.mkdir()
    (folder / "items.rsd").write_text(_rsd(columns, items, api.format, _NEXT_PAGE if api.paging == "scripted" else ""))
    if api.shape == "orders":
        (folder / "children.rsd").write_text(_rsd(columns, children, api.format))


def _rsd(columns: tuple[Column, ...], settings: dict[str, str], format: str, each_row: str = "") -> str:
    attrs = "\n".join(map(_attr, columns))
    sets = "\n".join(f'<api:set attr="{name}" value="{value}"/>' for name, value in settings.items())
    call = f'<api:call op="{format}providerGet">{each_row}<api:push/></api:call>'
    return f'<api:script><api:info>{attrs}</api:info>{sets}<api:script method="GET">{call}</api:script></api:script>'


def _attr(column: Column) -> str:
    spelling = f' other:format="{column.format}"' if column.format else ""
    return f'<attr name="{column.name}" xs:type="{column.type}" other:xPath="{column.path}"{spelling}/>'

import pytest

from apivtab.documents import Shape, reader_for

PAGES = {
    "json": ("/data", lambda ids: '{"data": [' + ",".join(f'{{"id": {n}}}' for n in ids) + "]}"),
    "xml": ("/data/row", lambda ids: "<data>" + "".join(f"<row><id>{n}</id></row>" for n in ids) + "</data>"),
    "csv": ("", lambda ids: "id\n" + "".join(f"{n}\n" for n in ids)),
}


@pytest.mark.parametrize("format", PAGES)
def test_a_page_is_known_by_its_records_in_any_order(format):
    path, page = PAGES[format]
    reader = reader_for(Shape(format=format, row_paths=(path,) if path else ()))
    first, shuffled, other = (reader.digest(page(ids).encode()) for ids in ([1, 2, 3], [3, 1, 2], [1, 2, 4]))
    assert first == shuffled != other

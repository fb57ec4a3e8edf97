"""Writing and running scripts that do more than one call."""

from support.profiles import rsd


def sets(item="", **values):
    """One `api:set` for each value; `Header_Name_2` is written for `Header:Name#2`."""
    lines = []
    for name, value in values.items():
        stem, _, slot = name.rpartition("_")
        name = f"{stem}#{slot}" if slot.isdecimal() else name
        name = name.replace("Header_", "Header:").replace("rows_next", "rows@next")
        text = str(value).replace('"', "&quot;")
        lines.append(f'<api:set attr="{item}{"." if item else ""}{name}" value="{text}"/>')
    return "\n".join(lines)


def call(body="<api:push/>", attributes="", op="jsonproviderGet"):
    return f'<api:call op="{op}" {attributes}>{body}</api:call>'


def say(text):
    """Pushes a row whose column `v` is the text."""
    return sets("row", v=text) + '<api:push item="row"/>'


def saying(statements, *inputs):
    """A table of the column `v` that sends no request."""
    return rsd('<attr name="v"/>', *inputs, get=statements)


def rows(connection, sql="SELECT * FROM t", *parameters):
    return connection.execute(sql, parameters).fetchall()


def values(connection, sql="SELECT * FROM t", *parameters):
    return [row[0] for row in rows(connection, sql, *parameters)]


def column_names(connection):
    """The columns of `t`, the hidden ones too."""
    return [column.name for column in connection.tables["t"].endpoint.columns]


def numbered(records, size=2, parameter="page"):
    """A handler that serves a list by page number."""

    def page(seen):
        start = (int(seen.query.get(parameter, 1)) - 1) * size
        return records[start : start + size]

    return page

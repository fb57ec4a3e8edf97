"""Writing small RSD files."""

from xml.sax.saxutils import quoteattr

GET = '<api:call op="{op}"><api:push/></api:call>'


def columns(*specs):
    """`"id:integer"` or `"name"` becomes an attr with that path; text that starts with `<` stays as it is."""
    declared = []
    for spec in specs:
        name, _, kind = spec.partition(":")
        attr = f'<attr name="{name}" xs:type="{kind or "string"}" other:xPath="{name}"/>'
        declared.append(spec if spec.startswith("<") else attr)
    return "\n".join(declared)


def rsd(*specs, op="jsonproviderGet", before="", get=None, **settings):
    """A whole file: the columns, one `api:set` for each setting, more statements, and the GET block."""
    sets = "\n".join(f'<api:set attr="{name}" value={quoteattr(str(value))}/>' for name, value in settings.items())
    return (
        f"<api:script>\n<api:info>\n{columns(*specs)}\n</api:info>\n{sets}\n{before}\n"
        f'<api:script method="GET">\n{get or GET.format(op=op)}\n</api:script>\n</api:script>\n'
    )

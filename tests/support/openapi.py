"""Short ways to write the parts of an OpenAPI document."""


def schema(value):
    """`"string:date"` is a type and its format, and `[x]` an array of x. A mapping is a schema already."""
    if isinstance(value, str):
        return dict(zip(("type", "format"), value.split(":"), strict=False))
    return {"type": "array", "items": schema(value[0])} if isinstance(value, list) else value


def record(**properties):
    return {"type": "object", "properties": {name: schema(value) for name, value in properties.items()}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def parameter(name, kind="string", place="query", required=False, **keywords):
    return {"name": name, "in": place, "required": required, "schema": schema(kind) | keywords}


def get(reply, *parameters, media="application/json", headers=(), **members):
    response = {"content": {media: {"schema": schema(reply)}}, "headers": {name: {} for name in headers}}
    return {"parameters": list(parameters), "responses": {"200": response}, **members}


ITEM = record(id="integer")

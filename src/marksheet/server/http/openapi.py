"""The HTTP API's OpenAPI spec, and a page that shows it and loads nothing from elsewhere."""

from functools import cache
from html import escape
from importlib.metadata import version
from typing import Any

import msgspec

from marksheet.datasets.streams import MEDIA_TYPE
from marksheet.model.errors import Problem
from marksheet.server.requests import STATUS
from marksheet.service.operations import OPERATIONS, Operation

_REF = "#/components/schemas/"
_BYTES = {"schema": {"type": "string", "format": "binary"}}


def _json(schema: Any) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def _described(operation: Operation, arguments: Any, result: Any) -> dict[str, Any]:
    refusals = {
        str(status): {"description": code, "content": _json({"$ref": f"{_REF}Problem"})}
        for code, status in STATUS.items()
    }
    described: dict[str, Any] = {
        "operationId": f"{operation.facet}.{operation.name}",
        "tags": [operation.facet],
        "description": f"{operation.description} Role: {operation.role}.",
        "requestBody": {
            "required": True,
            "content": {"application/octet-stream": _BYTES} if operation.uploads else _json(arguments),
        },
        "responses": {
            "200": {"description": "Done", "content": {MEDIA_TYPE: _BYTES} if operation.streams else _json(result)},
            **refusals,
        },
    }
    if operation.uploads:
        described["parameters"] = [{"name": "arguments", "in": "query", "required": True, "content": _json(arguments)}]
    return described


@cache
def spec() -> dict[str, Any]:
    operations = list(OPERATIONS.values())
    types = [type_ for each in operations for type_ in (each.arguments, None if each.streams else each.returns)]
    schemas, components = msgspec.json.schema_components([*types, Problem], ref_template=_REF + "{name}")
    return {
        "openapi": "3.1.0",
        "info": {"title": "Marksheet", "version": version("marksheet")},
        "paths": {
            each.path: {"post": _described(each, *schemas[2 * n : 2 * n + 2])} for n, each in enumerate(operations)
        },
        "components": {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{"key": []}],
    }


def _type(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].removeprefix(_REF))
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " | ".join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return escape(" | ".join(map(repr, schema["enum"])))
    if isinstance(items := schema.get("items"), dict):
        return f"list of {_type(items)}"
    return escape(str(schema.get("format") or schema.get("type", "any")))


def _fields(schema: dict[str, Any]) -> str:
    rows = (
        f"<li><code>{escape(name)}</code>{'' if name in schema.get('required', ()) else ' (optional)'}: {_type(field)}"
        for name, field in schema.get("properties", {}).items()
    )
    return f"<ul>{''.join(rows)}</ul>"


@cache
def page() -> str:
    components, parts = dict(spec()["components"]["schemas"]), []
    for operation in OPERATIONS.values():
        described = spec()["paths"][operation.path]["post"]
        ((media, result),) = described["responses"]["200"]["content"].items()
        upload = " The body is the file, and these go as JSON in <code>?arguments=</code>." * operation.uploads
        parts.append(
            f"<h3>POST {operation.path}</h3><p>{escape(described['description'])}{upload}"
            f"{_fields(components.pop(operation.arguments.__name__))}<p>Returns {_type(result['schema'])} as {media}."
        )
    parts.append("<h2>Types</h2>")
    for name, schema in sorted(components.items()):
        parts.append(
            f'<h3 id="{escape(name)}">{escape(name)}</h3><p>{escape(schema.get("description", ""))}{_fields(schema)}'
        )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        "<title>Marksheet HTTP API</title><h1>Marksheet HTTP API</h1>"
        "<p>Send <code>Authorization: Bearer KEY</code>, and the arguments as one JSON object. "
        f'The spec is at <a href="openapi.json">openapi.json</a>.<h2>Routes</h2>{"".join(parts)}</html>'
    )

"""The OpenAPI document as a page. It runs no script, since this origin holds the session."""

from html import escape

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from chatledger.domain.values import Json

router = APIRouter(include_in_schema=False)

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>chatledger API</title>
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
details { border-top: 1px solid #8884; padding: .5rem 0 }
summary { cursor: pointer; font-family: ui-monospace, monospace }
td { padding: .15rem 1rem .15rem 0; vertical-align: top }
</style><h1>chatledger API</h1>
<p>Send <code>Authorization: Bearer KEY</code>. A conversation's id is
<code>user:project:session</code>. Tools can read <a href="openapi.json">openapi.json</a>.</p>"""


@router.get("/docs")
async def reference(request: Request) -> Response:
    """Every route, with what it takes and answers, and the roles that may call it."""
    document = request.app.openapi()
    schemas = document["components"]["schemas"]
    sections: dict[str, list[str]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            tag = operation.get("tags", ["other"])[0]
            name = f"{method.upper()} {path}"
            sections.setdefault(tag, []).append(_route(name, operation, schemas))
    body = "".join(f"<h2>{escape(tag)}</h2>{''.join(each)}" for tag, each in sections.items())
    return HTMLResponse(_HEAD + body, headers={"Content-Security-Policy": _POLICY})


def _route(name: str, operation: Json, schemas: Json) -> str:
    rows = [_row(p["name"], p["in"], p["schema"]) for p in operation.get("parameters", ())]
    for body in operation.get("requestBody", {}).get("content", {}).values():
        rows += _field_rows(body["schema"], "body", schemas)
    for answer in operation["responses"].keys() - {"default"}:
        for body in operation["responses"][answer].get("content", {}).values():
            rows += _field_rows(body["schema"], "answer", schemas)
    return (
        f"<details><summary>{escape(name)}</summary>"
        f"<p>{escape(operation.get('description', ''))}</p>"
        f"<p>Roles: {', '.join(operation['x-roles']) or 'open to all'}</p>"
        f"<table>{''.join(rows)}</table></details>"
    )


def _field_rows(schema: Json, place: str, schemas: Json) -> list[str]:
    """A row for each field of an object, and for those of a page's items."""
    if reference := schema.get("$ref"):
        return _field_rows(schemas[reference.rpartition("/")[2]], place, schemas)
    fields = schema.get("properties", {})
    rows = [_row(name, place, field) for name, field in fields.items()]
    for kind in schema.get("anyOf", ()):
        rows += _field_rows(kind, place, schemas)
    if "next" in fields:
        rows += _field_rows(fields["items"]["items"], "each item", schemas)
    return rows


def _row(name: str, place: str, schema: Json) -> str:
    cells = (place, _type(schema), schema.get("description", ""))
    return f"<tr><td><code>{escape(name)}</code>" + "".join(f"<td>{escape(c)}" for c in cells)


def _type(schema: Json) -> str:
    if choices := schema.get("enum"):
        return " | ".join(map(str, choices))
    if kinds := schema.get("anyOf"):
        return " | ".join(map(_type, kinds))
    return str(schema.get("type") or schema.get("$ref", "any").rpartition("/")[2])

"""What FastAPI cannot see in the routes: what each answers with, and which roles it needs."""

from collections.abc import Iterable, Mapping
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from fastapi import APIRouter, Response
from pydantic import BaseModel

from chatledger import Page
from chatledger.domain.messages import HistoryMessage, Message
from chatledger.domain.values import Json
from chatledger_services.gateway.auth.rules import UNLISTED, AccessRule
from chatledger_services.gateway.http import errors, sse
from chatledger_services.gateway.http.bodies import JsonResponse, JsonRoute

_COMPONENTS = "#/components/schemas/"


def complete(document: Json, routers: Iterable[APIRouter], rules: Mapping[str, AccessRule]) -> Json:
    """Add to FastAPI's document of these routers, in place."""
    routes = (route for router in routers for route in router.routes)
    results = {route.name: route.result_type for route in routes if isinstance(route, JsonRoute)}
    components = document.setdefault("components", {})
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schemas = components.setdefault("schemas", {})
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            roles = rules.get(f"{method.upper()} {path}", UNLISTED).roles
            operation["security"] = [{"key": []}] if roles else []
            operation["x-roles"] = sorted(roles)
            for body in operation.get("requestBody", {}).get("content", {}).values():
                for name, schema in body["schema"].pop("$defs", {}).items():
                    schemas[name] = _for_generators(schema)
                body["schema"] = _for_generators(body["schema"])
            responses, is_relayed = operation["responses"], path.startswith("/v1/")
            responses.pop("422", None)  # Bad input is a 400, like any other error.
            result = Json if is_relayed else results.get(operation["operationId"], Response)
            _add_success(responses, result, schemas)
            if is_relayed:  # An error has the client's own shape, and may be the provider's.
                error = {JsonResponse.media_type: {"schema": _schema(Json, schemas)}}
            else:
                error = {errors.MEDIA_TYPE: {"schema": _schema(errors.Problem, schemas)}}
            responses["default"] = {"description": "An error", "content": error}
    for message in (Message, HistoryMessage):  # Each keeps the fields that it came with.
        schemas[message.__name__]["additionalProperties"] = True
    return document


def _add_success(responses: Json, result: Any, schemas: Json) -> None:
    """Describe each type that a route may return. A bare `Response` says nothing of its body."""
    if "204" in responses:
        return
    (success,) = responses.values()
    content, shapes = success["content"], []
    del content[JsonResponse.media_type]  # FastAPI lists it for every route, with no schema.
    for kind in get_args(result) if get_origin(result) in (Union, UnionType) else [result]:
        if kind is NoneType:
            responses["204"] = {"description": "There is nothing to stream"}
        elif kind is sse.EventStream:
            content[sse.MEDIA_TYPE] = {"schema": {"type": "string"}}
        elif kind is not Response:
            shape = get_args(kind)[0] if get_origin(kind) is JsonResponse else kind
            shapes.append(_schema(shape, schemas))
    if shapes:
        schema = {"anyOf": shapes} if len(shapes) > 1 else shapes[0]
        content[JsonResponse.media_type] = {"schema": schema}


def _schema(shape: Any, schemas: Json) -> Json:
    """A reference to the shape. What it refers to is added to `schemas`."""

    def from_pydantic(model: type[BaseModel]) -> Json:
        template = _COMPONENTS + "{model}Output"
        schema = model.model_json_schema(ref_template=template, mode="serialization")
        own = {model.__name__: schema}
        for name, each in (schema.pop("$defs", {}) | own).items():
            schemas[f"{name}Output"] = each
        return {"$ref": template.format(model=model.__name__)}

    (reference,), named = msgspec.json.schema_components(
        [shape], schema_hook=from_pydantic, ref_template=_COMPONENTS + "{name}"
    )
    schemas |= {name: _for_generators(schema) for name, schema in named.items()}
    if get_origin(shape) is Page:  # A page has its `next` also when that is null.
        page = schemas.pop(reference["$ref"].removeprefix(_COMPONENTS))
        return {"type": "object", "properties": page["properties"], "required": ["items", "next"]}
    return _for_generators(reference)


def _for_generators(schema: Json) -> Json:
    """They take a field with a default as required, and an object with no fields as empty."""
    if schema == {"type": "object"}:
        return schema | {"additionalProperties": True}
    plain = {keyword: value for keyword, value in schema.items() if keyword != "default"}
    if "properties" in schema:
        plain["properties"] = {k: _for_generators(v) for k, v in schema["properties"].items()}
    if "anyOf" in schema:
        plain["anyOf"] = [_for_generators(each) for each in schema["anyOf"]]
    if "items" in schema:
        plain["items"] = _for_generators(schema["items"])
    return plain

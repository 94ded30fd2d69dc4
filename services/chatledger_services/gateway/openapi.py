"""What the OpenAPI document cannot learn from the routes: the key, errors and nested bodies."""

from fastapi import FastAPI

from chatledger.domain.values import Json
from chatledger_services.gateway.access.rules import RULES, UNLISTED
from chatledger_services.gateway.problems import MEDIA_TYPE

_FIELDS = {"title": "string", "status": "integer", "code": "string", "detail": "string"}
_PROBLEM = {
    "type": "object",
    "required": list(_FIELDS),
    "properties": {name: {"type": kind} for name, kind in _FIELDS.items()},
}
PROBLEMS: dict[int | str, Json] = {
    "default": {"description": "An error", "content": {MEDIA_TYPE: {"schema": _PROBLEM}}}
}


class Gateway(FastAPI):
    """An application whose document says which roles each route needs."""

    def openapi(self) -> Json:
        """FastAPI's document, with those added."""
        document = super().openapi()
        components = document.setdefault("components", {})
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                roles = RULES.get(f"{method.upper()} {path}", UNLISTED).roles
                operation["security"] = [{"key": []}] if roles else []
                operation["x-roles"] = sorted(roles)
                for body in operation.get("requestBody", {}).get("content", {}).values():
                    components.setdefault("schemas", {}).update(body["schema"].pop("$defs", {}))
        return document

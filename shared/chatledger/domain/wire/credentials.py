"""Keeping the credentials of a request's tools, such as an MCP server's token, out of the log."""

from typing import Any

from chatledger.domain.values import Json

_SECRET = "[secret]"  # noqa: S105
_LISTS = ("tools", "mcp_servers", "input")
_HOLDERS = frozenset(
    {*_LISTS, "output", "item", "response", "environment", "network_policy", "domain_secrets"}
)
"""The fields that lead to a tool's settings. Any other holds what the caller or the model said."""


def without_credentials(value: Any, field: str = "") -> Any:
    """A request, or an event that repeats a part of one, as the log keeps it."""
    if type(value) is list:
        return [without_credentials(member, field) for member in value]
    if type(value) is not dict:
        return value
    masked = {name: without_credentials(value[name], name) for name in _HOLDERS & value.keys()}
    holds_key = {"mcp_servers": "authorization_token", "domain_secrets": "value"}.get(field)
    if value.get("type") == "mcp":
        holds_key = "authorization"
        if type(value.get("headers")) is dict:
            masked["headers"] = dict.fromkeys(value["headers"], _SECRET)
    if holds_key and value.get(holds_key):
        masked[holds_key] = _SECRET
    return value | masked if masked else value


def with_credentials(built: Json, given: Json) -> Json:
    """A request that was built from the log, with the credentials that its client has given."""
    for name in _LISTS:
        if type(own := given.get(name)) is list and type(members := built.get(name)) is list:
            pairs = [
                (kept, real) for real in own if (kept := without_credentials(real, name)) != real
            ]
            restored = [next((real for kept, real in pairs if kept == m), m) for m in members]
            built = built | {name: restored}
    return built

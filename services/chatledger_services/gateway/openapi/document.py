"""What FastAPI cannot see in the routes: what each answers with, and which roles it needs."""

from typing import Any, NamedTuple, NotRequired, TypedDict, get_origin

import msgspec
from pydantic import BaseModel, create_model

from chatledger import Page, Project, RecordedEvent
from chatledger.audit.prompts import RecordedPrompt
from chatledger.audit.reads import Read
from chatledger.audit.replay import ConversationCheck
from chatledger.custody.erasure_records import ErasureReceipt
from chatledger.custody.redaction_records import RedactionReceipt
from chatledger.domain.values import Json
from chatledger_services.gateway.auth.rules import RULES, UNLISTED
from chatledger_services.gateway.http import errors, sse
from chatledger_services.gateway.openapi import shapes

_COMPONENTS = "#/components/schemas/"


class Text(NamedTuple):
    """A body that is not JSON. To a generated client, a file is a string as well."""

    media_type: str


class AnyOf(NamedTuple):
    """JSON of either shape. A union would need a field that tells them apart."""

    first: Any
    second: Any


class ListedProject(Project):
    """A project's settings, with its name."""

    name: str


class ProjectList(TypedDict):
    """A page of projects, and the error's code for each whose settings cannot be read."""

    items: list[ListedProject]
    next: str | None
    unreadable: NotRequired[dict[str, str]]


ProjectPage = create_model(
    "ProjectPage",
    __doc__="What the chat page shows of a project.",
    **{  # type: ignore[call-overload]
        name: (Project.model_fields[name].annotation, ...)
        for name in ("title", "opening", "closing", "theme", "anonymous")
    },
)

_STREAM = Text(sse.MEDIA_TYPE)
_NOTHING = None
"""A route that streams may answer 204 instead."""

ANSWERS: dict[str, list[Any]] = {
    "send_turn": [AnyOf(shapes.TurnOutcome, shapes.ExternalStart), _STREAM],
    "cancel_turn": [shapes.Cancelled],
    "simple_stream": [_STREAM, _NOTHING],
    "send_ui_message": [_STREAM],
    "resume_ui_message": [_STREAM, _NOTHING],
    "read_ui_messages": [Page[shapes.UiHistoryMessage]],
    "stop_ui_message": [shapes.Cancelled],
    "record_delta": [shapes.DeltaRecorded],
    "end_turn": [shapes.TurnOutcome],
    "chat_completions": [shapes.ChatCompletion, _STREAM],
    "create_response": [shapes.ModelResponse, _STREAM],
    "read_response": [shapes.ModelResponse, _STREAM],
    "cancel_response": [shapes.ModelResponse],
    "delete_response": [shapes.Deleted],
    "compact_response": [shapes.Compaction],
    "list_input_items": [shapes.ItemList],
    "create_openai_conversation": [shapes.OpenAIConversation],
    "read_openai_conversation": [shapes.OpenAIConversation],
    "update_openai_conversation": [shapes.OpenAIConversation],
    "delete_openai_conversation": [shapes.Deleted],
    "create_items": [shapes.ItemList],
    "list_items": [shapes.ItemList],
    "read_item": [shapes.Item],
    "delete_item": [shapes.OpenAIConversation],
    "create_message": [shapes.AnthropicMessage, _STREAM],
    "count_tokens": [shapes.TokenCount],
    "embeddings": [shapes.Embeddings],
    "list_models": [shapes.ModelList],
    "read_model": [shapes.Model],
    "read_events": [Page[RecordedEvent], _STREAM],
    "read_messages": [Page[shapes.HistoryMessage]],
    "read_siblings": [Page[shapes.HistoryMessage]],
    "read_attachment": [Text("*/*")],
    "add_messages": [shapes.Written],
    "switch_branch": [shapes.Switched],
    "pop_message": [shapes.Popped],
    "fork_conversation": [shapes.Forked],
    "read_state": [shapes.Slots],
    "set_state": [shapes.Written],
    "read_window": [shapes.Window],
    "list_conversations": [Page[shapes.Conversation]],
    "search": [Page[shapes.SearchHit]],
    "read_conversation": [shapes.Conversation],
    "read_metadata": [shapes.Metadata],
    "set_metadata": [shapes.Metadata],
    "give_feedback": [shapes.Written],
    "list_projects": [ProjectList],
    "read_project": [Project],
    "read_project_page": [ProjectPage],
    "put_project": [Project],
    "correct_price": [Project],
    "recall": [Page[shapes.RecallHit]],
    "read_profile": [Page[shapes.Fact]],
    "correct_profile": [Page[shapes.Fact]],
    "replay": [shapes.Replay],
    "list_prompts": [Page[RecordedPrompt]],
    "verify": [ConversationCheck],
    "download_bundle": [Text("application/zip")],
    "download_report": [Text("text/html")],
    "list_reads": [Page[Read]],
    "read_feed": [Page[RecordedEvent], _STREAM],
    "export": [Text("*/*")],
    "read_usage": [shapes.Usage],
    "read_conversation_usage": [shapes.Usage],
    "list_turns": [Page[shapes.Turn]],
    "erase_conversation": [ErasureReceipt],
    "read_receipt": [ErasureReceipt],
    "redact": [RedactionReceipt],
    "erase_user": [ErasureReceipt],
    "list_holds": [Page[shapes.Hold]],
    "place_hold": [shapes.PlacedHold],
    "release_hold": [shapes.Released],
    "list_keys": [Page[shapes.ListedKey]],
    "create_key": [shapes.NewKey],
    "create_token": [shapes.Token],
    "visit_project": [shapes.Visit],
    "register": [shapes.Session],
    "read_session": [shapes.Session],
    "log_in": [shapes.Session],
    "change_password": [shapes.Session],
    "metrics": [Text("text/plain")],
    "liveness": [shapes.Health],
    "readiness": [shapes.Health],
    "status": [shapes.LedgerStatus],
}
"""By the name of the route's function. One that answers 204 alone is not listed."""


def complete(document: Json) -> Json:
    """Add to FastAPI's document, in place."""
    components = document.setdefault("components", {})
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schemas = components.setdefault("schemas", {})
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            roles = RULES.get(f"{method.upper()} {path}", UNLISTED).roles
            operation["security"] = [{"key": []}] if roles else []
            operation["x-roles"] = sorted(roles)
            for body in operation.get("requestBody", {}).get("content", {}).values():
                for name, schema in body["schema"].pop("$defs", {}).items():
                    schemas[name] = _for_generators(schema)
                body["schema"] = _for_generators(body["schema"])
            _add_responses(operation, path, schemas)
    for shape in shapes.OPEN:
        schemas[shape.__name__]["additionalProperties"] = True
    return document


def _add_responses(operation: Json, path: str, schemas: Json) -> None:
    responses = operation["responses"]
    responses.pop("422", None)  # Bad input is a 400, like any other error.
    (success,) = responses.values()
    success.pop("content", None)
    for answer in ANSWERS.get(operation["operationId"], ()):
        if answer is _NOTHING:
            responses["204"] = {"description": "There is nothing to stream"}
        else:
            success.setdefault("content", {}).update(_content(answer, schemas))
    if errors.speaks_anthropic(path):
        content = _content(shapes.AnthropicError, schemas)
    elif path.startswith("/v1/"):
        content = _content(shapes.OpenAIError, schemas)
    else:
        content = {errors.MEDIA_TYPE: {"schema": _schema(shapes.Problem, schemas)}}
    responses["default"] = {"description": "An error", "content": content}


def _content(answer: Any, schemas: Json) -> Json:
    if isinstance(answer, Text):
        return {answer.media_type: {"schema": {"type": "string"}}}
    return {"application/json": {"schema": _schema(answer, schemas)}}


def _schema(shape: Any, schemas: Json) -> Json:
    """A reference to the shape. What it refers to is added to `schemas`."""
    if isinstance(shape, AnyOf):
        return {"anyOf": [_schema(each, schemas) for each in shape]}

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
    return reference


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

"""The document says what each operation answers with, and the routes answer with that."""

import re
from fnmatch import fnmatch

import pytest
from jsonschema import Draft202012Validator

from tests.access.callers import PASSWORD, ok, token
from tests.anthropic_api.conftest import http, provider
from tests.gateway.client import CHAT, client_of, said
from tests.rig.provider import Status

__all__ = ["http", "provider"]

PIXEL = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
ADA = {"project": "shop", "user": "ada"}


@pytest.fixture(autouse=True)
def open_registration(monkeypatch, clean_environment):
    monkeypatch.setenv("CHATLEDGER_OPEN_REGISTRATION", "true")


def operations_of(document):
    return [
        (method.upper(), path, operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]


def closed(schema):
    """The schema, refusing each field that it does not name unless it says that any may come."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return strict | {name: closed(value) for name, value in schema.items()}


class Validator:
    """A response hook that holds each response to the document."""

    def __init__(self, document):
        self.faults, self.succeeded = [], set()
        self._document = closed(document)

    async def __call__(self, response):
        request, status = response.request, str(response.status_code)
        operation = next(
            operation
            for method, path, operation in operations_of(self._document)
            if method == request.method
            and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), request.url.path)
        )
        name = operation["operationId"]
        declared = operation["responses"][status if response.is_success else "default"]
        if response.is_success:
            self.succeeded.add(name)
        if status == "204":
            return
        given = response.headers["content-type"].partition(";")[0]
        (body,) = [body for kind, body in declared["content"].items() if fnmatch(given, kind)]
        if body["schema"] != {"type": "string"}:
            await response.aread()
            validator = Draft202012Validator(self._document | body["schema"])
            found = validator.iter_errors(response.json())
            self.faults += [f"{name} {fault.json_path}: {fault.message}" for fault in found]


async def test_every_operation_says_what_it_answers_with(http):
    document = ok(await http.get("/openapi.json"))
    operations = [operation for *_, operation in operations_of(document)]
    names = [operation["operationId"] for operation in operations]

    untyped = [
        operation["operationId"]
        for operation in operations
        for status, response in operation["responses"].items()
        if status != "204" and not any(b["schema"] for b in response.get("content", {}).values())
    ]

    assert untyped == [], "give these routes a return annotation"
    assert len(set(names)) == len(names)
    assert ok(await http.get("/openapi.json")) == document


async def test_real_responses_hold_what_the_document_says_and_nothing_else(http, provider):
    document = ok(await http.get("/openapi.json"))
    validator = Validator(document)
    async with client_of(http.base_url) as browser:
        del browser.headers["Authorization"]
        http.event_hooks = browser.event_hooks = {"response": [validator]}
        await configure(http, browser)
        await converse(http)
        await call_other_apis(http, provider)
        await read(http)
        await keep_and_erase(http)

    assert validator.faults == []
    with_a_body = {
        operation["operationId"]
        for *_, operation in operations_of(document)
        if operation["responses"].keys() - {"204", "default"}
    }
    assert with_a_body - validator.succeeded == set()


async def configure(http, browser):
    price = {"input": 1, "output": 2}
    settings = {"anonymous": True, "prices": {"scripted": price}, "memory": {"max_messages": 2}}
    ok(await http.put("/api/projects/shop", json=settings))
    correction = {"model": "scripted", "price": price}
    ok(await http.post("/api/projects/shop/price-corrections", json=correction))
    ok(await http.post("/api/keys", json={"name": "app", "roles": ["producer"]}))
    ok(await browser.post("/api/projects/shop/visit"))
    ok(await browser.get("/api/session"))
    account = {"name": "eve", "password": PASSWORD}
    for path in ("/api/accounts", "/api/session"):
        browser.headers["X-CSRF-Token"] = ok(await browser.post(path, json=account))["csrf"]
    ok(await browser.put("/api/session/password", json={"current": PASSWORD, "new": PASSWORD * 2}))


async def converse(http):
    ok(await http.post(f"{CHAT}/turns", json={"content": [PIXEL]}))
    ok(await http.post(f"{CHAT}/turns", json={"regenerate": True}))
    ok(await http.post(f"{CHAT}/turns", json={"content": "Lisbon"}, headers=await token(http)))
    ok(await http.post(f"{CHAT}/turns", json={"content": "Hi", "external": True, "turn_id": "t"}))
    ok(await http.post(f"{CHAT}/turns/t/deltas", json={"seq": 0, "text": "Hel"}))
    ok(await http.get(f"{CHAT}/messages"))
    ok(await http.get(f"{CHAT}/turns"))
    ok(await http.post(f"{CHAT}/turns/t/end", json={"status": "failed", "error": "no"}))
    ok(await http.post(f"{CHAT}/messages", json=said("Porto")))
    late = await http.post(f"{CHAT}/messages", json=said("Faro") | {"expected_version": 1})
    assert late.status_code == 409
    ok(await http.post(f"{CHAT}/feedback", json={"message_id": 3, "rating": 1}))
    ok(await http.post(f"{CHAT}/switch", json={"message_id": 3}))
    ok(await http.patch(f"{CHAT}/state", json={"values": {"city": "Porto"}}))
    ok(await http.patch(f"{CHAT}/metadata", json={"values": {"plan": "pro", "seats": 2}}))
    ok(await http.patch("/api/profile", params=ADA, json={"add": ["Lives in Porto"]}))
    for action in ("cancel", "pop", "fork"):
        ok(await http.post(f"{CHAT}/{action}"))


async def call_other_apis(http, provider):
    for path in ("/v1/chat/completions", "/v1/messages", "/v1/messages/count_tokens"):
        ok(await http.post(path, json={"model": "m"} | said("Hi")))
        assert (await http.post(path, json=[])).status_code == 400
    for path in ("/v1/moderations", "/v1/responses/input_tokens"):
        provider.queue(Status(200, body={}))
        ok(await http.post(path, json={"model": "m", "input": "Hi"}))
    provider.queue(Status(200, body={"data": [{"index": 0, "embedding": [0.5]}]}))
    ok(await http.post("/v1/embeddings", json={"model": "m", "input": "Hi"}))
    asked = {"model": "m", "input": "Hi"}
    ok(await http.post("/v1/responses/compact", json=asked))
    response = f"/v1/responses/{ok(await http.post('/v1/responses', json=asked))['id']}"
    ok(await http.get(f"{response}/input_items"))
    ok(await http.post(f"{response}/cancel"))
    ok(await http.get(response))
    ok(await http.delete(response))
    conversation = f"/v1/conversations/{ok(await http.post('/v1/conversations'))['id']}"
    ok(await http.post(conversation, json={"metadata": {"plan": "pro"}}))
    ok(await http.post(f"{conversation}/items", json={"items": said("Hi")["messages"]}))
    item = ok(await http.get(f"{conversation}/items"))["first_id"]
    for path in (f"{conversation}/items/{item}", conversation):
        ok(await http.get(path))
        ok(await http.delete(path))
    question = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    await http.post("/api/chat", json={"id": "ada:shop:ui", "messages": [question]})
    await http.get("/api/chat/ada:shop:ui/stream")
    ok(await http.get("/api/chat/ada:shop:ui/messages"))
    ok(await http.post("/api/chat/ada:shop:ui/stop"))
    await http.get("/api/chat/stream?userId=ada&projectId=shop&sessionId=simple&q=Hi")


async def read(http):
    body = {"model": "m", "messages": [{"role": "user", "content": "Name it"}]}
    marked = {"X-Conversation-Id": "ada:shop:named", "X-Chatledger-Side": "title"}
    ok(await http.post("/v1/chat/completions", json=body, headers=marked))
    assert ok(await http.get("/api/conversations/ada:shop:named/threads"))["items"]
    of_the_chat = """messages?branch=all messages/2/siblings messages/1/attachments/0 events state
        metadata window replay prompts verify bundle usage turns"""
    of_the_ledger = """conversations projects projects/shop projects/shop/page events export keys
        usage?group_by=user status profile?project=shop&user=ada report?user=ada reads"""
    for path in (
        *(CHAT, "/healthz", "/readyz", "/metrics", "/v1/models", "/v1/models/scripted"),
        *(f"{CHAT}/{each}" for each in of_the_chat.split()),
        *(f"/api/{each}" for each in of_the_ledger.split()),
    ):
        assert (await http.get(path)).is_success, path
    assert ok(await http.get("/api/recall", params=ADA | {"q": "Lisbon"}))["items"]
    as_ada = await token(http)
    for path in (CHAT, f"{CHAT}/messages", f"{CHAT}/events"):
        ok(await http.get(path, headers=as_ada))


async def keep_and_erase(http):
    ok(await http.get("/api/search", params={"q": "Hi"}))
    hold = ok(await http.post("/api/holds", json={"user": "ada"}))
    ok(await http.delete(f"/api/holds/{hold['id']}"))
    ok(await http.get("/api/holds"))
    ok(await http.post(f"{CHAT}/redact", json={"text": "Lisbon"}))
    secret = {"text": "Porto de Leixões"}
    ok(await http.post(f"{CHAT}/turns", json={"content": secret["text"]}))
    ok(await http.post("/api/users/ada/redact", json=secret, params={"dry_run": True}))
    ok(await http.post("/api/projects/shop/redact", json=secret))
    ok(await http.delete(CHAT))
    ok(await http.get(f"{CHAT}/receipt"))
    ok(await http.delete("/api/users/ada", params={"dry_run": True}))

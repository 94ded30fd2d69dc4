"""Responses and Anthropic Messages against recorded traffic.

    python -m benchmarks.responses exchanges RUNS.jsonl
    python -m benchmarks.responses specification OPENAPI.json CHAT_STREAMS_FOLDER

A line of RUNS.jsonl has `calls`, each with a `request`, a `status` and the `response`'s text.
"""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from jsonschema import Draft202012Validator

import chatledger
from chatledger.domain.values import Json
from chatledger.domain.wire.anthropic import to_messages
from chatledger.domain.wire.responses import input_items, messages_of
from tests.gateway.client import KEY, gateway_over
from tests.rig.anthropic_provider import AnthropicProvider
from tests.rig.provider import Cut, Gate, Reasoning, Status, ToolCall
from tests.rig.responses_provider import events_in

_PATH = "/v1/responses"
_MESSAGES = "/v1/messages"


@asynccontextmanager
async def _gateway(
    api: str,
) -> AsyncIterator[tuple[httpx.AsyncClient, chatledger.Ledger, AnthropicProvider]]:
    with TemporaryDirectory() as folder, AnthropicProvider() as provider:
        settings = {"openai_base_url": provider.url, "provider_api": api, "admin_key": KEY}
        async with (
            chatledger.connect(data_dir=folder, serving=True, **settings) as ledger,
            gateway_over(ledger) as http,
        ):
            yield http, ledger, provider


async def exchanges(path: str) -> bool:
    """Play each run through a gateway, with nothing changed but the base URL and the key."""
    runs = [json.loads(line)["calls"] for line in _read(path).splitlines()]
    passed, tried = Counter[str](), Counter[str]()

    def check(claim: str, holds: bool) -> None:
        tried[claim] += 1
        passed[claim] += holds

    is_anthropic = "messages" in runs[0][0]["request"]
    route = _MESSAGES if is_anthropic else _PATH
    async with _gateway("anthropic" if is_anthropic else "responses") as (http, ledger, provider):
        older = [call["request"].get("previous_response_id") for run in runs for call in run]
        await ledger.projects.put("default", {"upstream_ids": list(filter(None, older))})
        for number, calls in enumerate(runs):
            conversations = set()
            for call in calls:
                body, text = call["request"], call["response"]
                is_stream = not text.lstrip().startswith("{")
                data, read = text.encode(), events_in if is_stream else json.loads
                provider.queue(data if is_stream else Status(call["status"], body=data))
                # Several runs ask the same, so each is another user's.
                named = {} if is_anthropic else {"X-User-Id": str(number)}
                got = await http.post(route, json=body, headers=named)
                conversations.add(got.headers["X-Conversation-Id"])
                check("requests reach the provider unchanged", provider.requests[-1].body == body)
                same = (got.status_code, read(got.text)) == (call["status"], read(text))
                check("answers reach the client unchanged", same)
                if call["status"] == 200 and not is_anthropic and body.get("store") is not False:
                    whole = read(text)[-1]["response"] if is_stream else read(text)
                    fetched = await http.get(f"{_PATH}/{whole['id']}")
                    check("stored responses are fetched unchanged", fetched.json() == whole)
                    if is_stream:
                        again = await http.get(f"{_PATH}/{whole['id']}?stream=true")
                        told = [_unpadded(event) for event in read(text)]
                        check("stored streams are told again", events_in(again.text) == told)
            check("runs are one conversation", len(conversations) == 1)
            chat = ledger.conversation(got.headers["X-Conversation-Id"])
            stored = (await chat.history(branch="all")).items
            asked = to_messages(body) if is_anthropic else messages_of(input_items(body["input"]))
            # A refused turn shows in history too, as an empty answer.
            check("runs have each message once", len(stored) == len(asked) + 1)
            replayed = [prompt.body async for prompt in chat.prompts()]
            check("runs replay exactly", replayed == [call["request"] for call in calls])
    for claim, count in tried.items():
        print(f"{passed[claim]} of {count} {claim}")
    return passed == tried


def _read(path: str) -> bytes:
    return Path(path).read_bytes()


def _streams_in(folder: str) -> list[bytes]:
    return [file.read_bytes() for file in sorted(Path(folder).glob("*.sse"))]


def _unpadded(event: Json) -> Json:
    """`obfuscation` is random padding, which the log does not keep."""
    return {name: value for name, value in event.items() if name != "obfuscation"}


async def specification(path: str, streams: str) -> bool:
    """Validate all that the ledger makes of recorded and scripted chat completions."""
    document = json.loads(_read(path))
    by_type = {
        schema["properties"]["type"]["enum"][0]: name
        for name, schema in document["components"]["schemas"].items()
        if name.endswith("StreamingEvent")
    }
    checked, faults = Counter[str](), Counter[str]()

    def validate(name: str, value: Json) -> None:
        checked["events" if name.endswith("Event") else "bodies"] += 1
        validator = Draft202012Validator(document | {"$ref": f"#/components/schemas/{name}"})
        faults.update(f"{name} {fault.json_path}" for fault in validator.iter_errors(value))

    async def validate_stored(response_id: str) -> None:
        url = f"{_PATH}/{response_id}"
        for event in events_in((await http.get(f"{url}?stream=true")).text):
            validate(by_type[event["type"]], event)
        validate("ResponseResource", (await http.get(url)).json())
        for item in (await http.get(f"{url}/input_items")).json()["data"]:
            validate("ItemField", item)

    image = {"type": "input_image", "image_url": "https://example.com/a.png"}
    full = {
        "instructions": "Be brief.",
        "input": [{"role": "user", "content": [image]}, {"role": "user", "content": "Hi"}],
        "tools": [{"type": "function", "name": "weather"}],
        "tool_choice": {
            "type": "allowed_tools",
            "tools": [{"type": "function", "name": "weather"}],
        },
        "text": {"format": {"type": "json_schema", "name": "a", "schema": {"type": "object"}}},
        "reasoning": {"effort": "low"},
    }
    scripts: list[Any] = [[stream] for stream in _streams_in(streams)]
    scripts += [["Hel", Cut()], [Reasoning("Hm"), "One", ToolCall("weather"), "Two"], [""]]
    async with _gateway("chat") as (http, _, provider):
        for number, script in enumerate(scripts):
            provider.queue(*script)
            body = {"model": "m", "input": "Hi", "stream": True} | (full if number % 2 else {})
            for event in (events := events_in((await http.post(_PATH, json=body)).text)):
                validate(by_type[event["type"]], event)
            if events:  # Else the provider failed before its first token.
                await validate_stored(events[0]["response"]["id"])
        plain = {"model": "m", "input": "Hi"}
        validate("ResponseResource", (await http.post(_PATH, json=plain | full)).json())
        validate("CompactResource", (await http.post(f"{_PATH}/compact", json=plain)).json())
        provider.queue("Hel", Gate())
        queued = (await http.post(_PATH, json=plain | {"background": True})).json()
        validate("ResponseResource", queued)
        validate("ResponseResource", (await http.post(f"{_PATH}/{queued['id']}/cancel")).json())
        await validate_stored(queued["id"])
    print(f"{checked['events']} events and {checked['bodies']} bodies, {faults.total()} faults")
    for fault, count in faults.most_common():
        print(f"{count} {fault}")
    return not faults


if __name__ == "__main__":
    checks: Any = {"exchanges": exchanges, "specification": specification}
    if len(sys.argv) < 2 or sys.argv[1] not in checks:
        sys.exit(__doc__)
    sys.exit(not asyncio.run(checks[sys.argv[1]](*sys.argv[2:])))

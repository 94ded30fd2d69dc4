"""Makes the files beside it. Only release 0.2.0 may write them, so run it from that checkout:

PYTHONPATH=. .venv/bin/python PATH/TO/tests/released/0.2.0/make.py

`plain` and `encrypted` are new ledgers. `upgraded` is that of 0.1.0, once this release has run it.
"""

import asyncio
import base64
import contextlib
import json
import os
import random
import sys
import tarfile
import tempfile
from pathlib import Path

import psutil

import chatledger
from chatledger.access.authenticator import Authenticator
from chatledger.access.grant import ADMIN
from chatledger.domain.values import encode
from tests.audit.story import MASTER, ask, eventful, events_of
from tests.gateway.client import KEY, gateway_over
from tests.rig.anthropic_provider import AnthropicProvider
from tests.rig.provider import Reasoning, ToolCall

HERE = Path(__file__).resolve().parent
PASSWORD = "correct horse"
SECRET = "hunter2-swordfish"
PRICES = {"scripted": {"input": 1000, "output": 2000, "cached": 100, "cache_write": 1500}}
IMAGE = "data:image/png;base64," + base64.b64encode(random.Random(1).randbytes(25_000)).decode()
CODING_USER = json.dumps({"device_id": "d1", "account_uuid": "", "session_id": "s1"})
OF_A_RUNNING_SERVER = ("address.json", ".conf", ".log", ".lock", ".ports", ".pid", "-shm", "-wal")
CRASH = """
import asyncio, os, chatledger

async def model():
    for word in ("one ", "two ", "three"):
        yield word
        await asyncio.sleep(0.2)
    await asyncio.sleep(60)

async def main():
    async with chatledger.connect() as ledger:
        async with ledger.conversation("dan:priced:crashed").turn("Count") as turn:
            async for text in turn.stream(model()):
                if text.endswith("three"):
                    os._exit(0)

asyncio.run(main())
"""


def user(text):
    return {"role": "user", "content": text}


async def post(http, path, name, headers=None, **body):
    named = {"X-Conversation-Id": name} if name else {}
    response = await http.post(path, json=body, headers=named | (headers or {}))
    assert response.status_code == 200, response.text
    return None if body.get("stream") else response.json()


async def through_chat_completions(http):
    """A resent history, a side call that is marked, and one that is only guessed."""
    path, name = "/v1/chat/completions", "cy:priced:chat"
    await post(http, path, name, model="scripted", messages=[user("Hello there")], stream=True)
    answer = {"role": "assistant", "content": "re: Hello there"}
    history = [user("Hello there"), answer, user("And then?")]
    await post(http, path, name, model="scripted", messages=history)
    side = {"X-Chatledger-Side": "true"}
    await post(http, path, name, side, model="scripted", messages=[user("Name it")], stream=True)
    await post(http, path, name, model="scripted", messages=[user("Tag it with aubergine")])


async def through_responses(http, provider, project):
    """A chain with a tool call, a side call, a deletion and a conversation. Returns the paths."""
    path, name = "/v1/responses", f"cy:{project}:responses"
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object"}}]
    provider.queue(Reasoning("Hm."), "Let me look.", ToolCall("weather", '{"city": "Oslo"}'))
    first = await post(http, path, name, model="scripted", input="Weather?", tools=tools)
    result = [{"type": "function_call_output", "call_id": "call_1", "output": "rain"}]
    chained = {"model": "scripted", "previous_response_id": first["id"], "tools": tools}
    second = await post(http, path, None, input=result, **chained)
    marked = {"X-Chatledger-Side": "true"}
    side = await post(http, path, name, marked, model="scripted", input="Name it")
    chained["previous_response_id"] = second["id"]
    deleted = await post(http, path, None, input="Forget this", **chained)
    assert (await http.delete(f"{path}/{deleted['id']}")).status_code == 200
    await post(http, path, f"cy:{project}:streamed", model="scripted", input="Hi", stream=True)
    kept = [f"{path}/{each['id']}" for each in (first, second, side)]
    return [*kept, f"{kept[1]}/input_items", f"{path}/{deleted['id']}"]


async def through_conversations(http):
    items = [user("I like tea"), {"role": "assistant", "content": "Noted"}]
    made = await post(http, "/v1/conversations", None, items=items, metadata={"user_id": "cy"})
    await post(http, "/v1/responses", None, model="scripted", input="And?", conversation=made["id"])
    return [f"/v1/conversations/{made['id']}", f"/v1/conversations/{made['id']}/items"]


async def through_anthropic(http, provider):
    """Thinking and a tool loop, and then a user whose id is a JSON string."""
    path, name = "/v1/messages", "cy:priced:anthropic"
    asked = {"model": "scripted", "max_tokens": 99, "system": "Be brief."}
    provider.queue(Reasoning("Hm."), "Let me look.", ToolCall("weather", '{"city": "Oslo"}'))
    first = await post(http, path, name, messages=[user("Weather?")], **asked)
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": "rain"}
    history = [user("Weather?"), {"role": "assistant", "content": first["content"]}, user([result])]
    await post(http, path, name, messages=history, stream=True, **asked)
    session = {"x-claude-code-session-id": "s1"}
    metadata = {"user_id": CODING_USER}
    await post(http, path, None, session, messages=[user("Fix it")], metadata=metadata, **asked)


async def fill(ledger, http, provider):
    await eventful(ledger, provider)
    await ledger.projects.put("priced", {"prices": PRICES})
    await ledger.projects.put("native", {"prices": PRICES, "provider": "native"})
    for session in ("1", "held", "cold", "gone", "later", "removed"):
        await ask(ledger.conversation(f"bob:priced:{session}"), f"Tell me about {session}")
    picture = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    await ask(ledger.conversation("bob:priced:cold"), [user(picture)])
    await ledger.archive("bob:priced:cold")
    await ledger.conversation("bob:priced:removed").remove()
    await ledger.conversation("bob:priced:1").set_metadata({"plan": "pro"})
    await ledger.conversation("bob:priced:1").feedback(2, rating=0.9, name="accuracy")

    redacted = ledger.conversation("bob:priced:redacted")
    await ask(redacted, f"My password is {SECRET}")
    await ledger.redact(redacted.id, text=SECRET, reason="ticket 41")
    await ask(redacted, "Thanks")

    for name in ("eve:priced:1", "fay:frozen:1"):
        await ask(ledger.conversation(name), "Keep this")
    await ledger.hold("bob:priced:held", reason="a lawsuit")
    await ledger.hold(user="eve", reason="case 7")
    await ledger.hold(project="frozen", reason="an inquiry")
    await ledger.hold("bob:priced:1", reason="a mistake")
    await ledger.release("bob:priced:1")

    await through_chat_completions(http)
    await through_anthropic(http, provider)
    paths = await through_conversations(http)
    for project in ("priced", "native"):
        paths += await through_responses(http, provider, project)
    await ledger.projects.correct_price("native", "scripted", {"input": 10, "output": 20})

    authority = Authenticator(ledger)
    key = await authority.keys.create("gateway", ["producer"], None, by=ADMIN)
    await authority.accounts.add("grace", PASSWORD, by="admin")

    seal = await ledger.seal("seal.json")
    await ledger.erase("bob:priced:gone")
    await ledger.export_bundle("bundle.zip")
    await ledger.backup("backup.zip")
    assert (await ledger.search("oolong", user="ada")).items
    receipt = await ledger.erase("bob:priced:later")
    Path("receipt.json").write_bytes(encode(receipt) + b"\n")
    await ledger.catch_up()
    names = [each["id"] for each in (await ledger.conversations(removed=None)).items]
    fetched = {path: await http.get(path) for path in paths}
    return {
        "usage": (await ledger.usage())["totals"],
        "key": key["key"],
        "public_key": seal.public_key,
        "holds": await ledger.holds(),
        "fetched": {path: [got.status_code, got.json()] for path, got in fetched.items()},
        "conversations": {name: await shown(ledger, name) for name in sorted(names)},
    }


async def shown(ledger, name):
    chat = ledger.conversation(name)
    return {
        "events": await events_of(chat),
        "history": (await chat.history(branch="all")).items,
        "requests": [prompt.body async for prompt in chat.prompts()],
        "costs": [turn["cost"] for turn in (await ledger.turns(name)).items],
    }


async def crash_in_mid_answer(encryption_key):
    """Leave a turn open, with its deltas in a tail, and then stop the server that outlives it."""
    env = os.environ | {"CHATLEDGER_ENCRYPTION_KEY": encryption_key or ""}
    await (await asyncio.create_subprocess_exec(sys.executable, "-c", CRASH, env=env)).wait()
    for process in psutil.process_iter(["name", "cwd"]):
        if process.info["name"] == "nats-server" and process.info["cwd"].startswith(os.getcwd()):  # noqa: PTH109
            process.terminate()
            psutil.wait_procs([process], timeout=10)


def pack(name):
    def anonymous(member):
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return None if member.name.endswith(OF_A_RUNNING_SERVER) else member

    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)


async def make(name, encryption_key):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with AnthropicProvider() as provider:
            async with (
                chatledger.connect(
                    encryption_key=encryption_key,
                    openai_base_url=provider.url,
                    providers={
                        "anthropic": {"base_url": provider.url},
                        "native": {"base_url": provider.url, "api": "responses"},
                    },
                    model="scripted",
                    admin_key=KEY,
                    partitions=2,
                    recall_turn_seconds=30,
                ) as ledger,
                gateway_over(ledger) as http,
            ):
                expected = await fill(ledger, http, provider)
        await crash_in_mid_answer(encryption_key)
        Path("expected.json").write_text(json.dumps(expected, default=str))
        pack(name)


async def upgrade():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with tarfile.open(HERE.with_name("0.1.0") / "plain.tar.xz") as archive:
            archive.extractall(filter="data")
        async with chatledger.connect() as ledger:
            await ledger.catch_up()
            assert (await ledger.status())["healthy"]
        pack("upgraded")


if __name__ == "__main__":
    asyncio.run(make("plain", None))
    asyncio.run(make("encrypted", MASTER))
    asyncio.run(upgrade())

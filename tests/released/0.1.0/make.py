"""Makes the files beside it. Only release 0.1.0 may write them, so run it from that checkout:

PYTHONPATH=. .venv/bin/python PATH/TO/tests/released/0.1.0/make.py
"""

import asyncio
import contextlib
import json
import tarfile
import tempfile
from pathlib import Path

import chatledger
from chatledger.access.grant import ADMIN
from chatledger.domain.values import encode
from tests.audit.story import MASTER, ask, eventful, events_of
from tests.rig.provider import ScriptedProvider

HERE = Path(__file__).resolve().parent
PASSWORD = "correct horse"
PRICES = {"scripted": {"input": 1000, "output": 2000}}
KEPT = ["ada:shop:old", "ada:shop:first", "bob:priced:1", "bob:priced:held", "bob:priced:cold"]
OF_A_RUNNING_SERVER = ("address.json", ".conf", ".log", ".lock", ".ports", ".pid", "-shm", "-wal")


async def fill(ledger, provider):
    await eventful(ledger, provider)
    await ledger.projects.put("priced", {"prices": PRICES})
    for session in ("1", "held", "cold", "gone", "later"):
        await ask(ledger.conversation(f"bob:priced:{session}"), f"Tell me about {session}")
    await ledger.archive("bob:priced:cold")
    await ledger.hold("bob:priced:held", reason="a lawsuit")

    from chatledger.access.authority import Authority  # As the first release named it.

    authority = Authority(ledger)
    key = await authority.keys.create("gateway", ["producer"], None, by=ADMIN)
    account = await authority.accounts.add("grace", PASSWORD, by="admin")
    cookie = await authority.log_in(account)

    seal = await ledger.seal("seal.json")
    await ledger.erase("bob:priced:gone")
    await ledger.export_bundle("bundle.zip")
    await ledger.backup("backup.zip")
    receipt = await ledger.erase("bob:priced:later")
    Path("receipt.json").write_bytes(encode(receipt) + b"\n")
    await ledger.catch_up()
    return {
        "usage": (await ledger.usage(project="priced"))["totals"],
        "key": key["key"],
        "cookie": cookie,
        "public_key": seal.public_key,
        "conversations": {name: await shown(ledger.conversation(name)) for name in KEPT},
    }


async def shown(chat):
    return {
        "events": await events_of(chat),
        "history": (await chat.history(branch="all")).items,
        "requests": [prompt.body async for prompt in chat.prompts()],
    }


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(OF_A_RUNNING_SERVER) else member


async def make(name, encryption_key):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with ScriptedProvider() as provider:
            async with chatledger.connect(
                encryption_key=encryption_key,
                openai_base_url=provider.url,
                model="scripted",
                partitions=2,
                recall_turn_seconds=30,
            ) as ledger:
                expected = await fill(ledger, provider)
        Path("expected.json").write_text(json.dumps(expected, default=str))
        with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=anonymous)


if __name__ == "__main__":
    asyncio.run(make("plain", None))
    asyncio.run(make("encrypted", MASTER))

"""Looking for text in every file of a data dir."""

import gzip
from pathlib import Path

MARKER = "xq7-zebra-marker"


def files_holding(text, folder=".chatledger"):
    return [
        str(path.relative_to(folder))
        for path in Path(folder).rglob("*")
        if path.is_file() and text.encode() in _unpacked(path)
    ]


def _unpacked(path):
    data = path.read_bytes()
    return gzip.decompress(data) if path.suffix == ".gz" else data


async def talk(chat, text=MARKER):
    """Leaves `text` in a question, deltas, an answer, a title, state and a blob."""
    await (await chat.send(f"say {text}")).ending()
    await chat.set_title(text)
    await chat.set_state({"note": text})
    await chat.add({"role": "assistant", "content": "ok", "metadata": {"big": text * 20_000}})


async def everything(chat):
    events = [event.model_dump() async for event in chat.events()]
    return events, (await chat.history(branch="all")).items, (await chat.window()).messages

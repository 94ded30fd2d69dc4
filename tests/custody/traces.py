"""Looking for text in every file of a data dir."""

import base64
import gzip
import re
from contextlib import suppress
from pathlib import Path

from chatledger.custody.restore_list import read_lists
from tests.custody.s2 import COMPRESSED, unpack_block

MARKER = "xq7-zebra-marker"
ENCODED = re.compile(rb'"(?:body|blob)": ?"((?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/=]{4})?)"')
"""An archive holds its commits in base64, and so does a redaction's marker."""


def files_holding(text, folder=".chatledger"):
    return [
        str(path.relative_to(folder))
        for path in Path(folder).rglob("*")
        if path.is_file() and text.encode() in with_decoded(unpacked(path))
    ]


def with_decoded(data):
    """The bytes, followed by whatever is encoded in them."""
    return b"\n".join([data, *(with_decoded(base64.b64decode(e)) for e in ENCODED.findall(data))])


def unpacked(path):
    with suppress(FileNotFoundError):  # The server replaces files as it goes.
        data = path.read_bytes()
        if data.startswith(COMPRESSED):
            return unpack_block(data)
        return gzip.decompress(data) if path.suffix == ".gz" else data
    return b""


class Crash(BaseException):
    """Ends a piece of work where it stands, as the death of its process would."""


def crash_at(monkeypatch, owner, name, after=0):
    """Let a coroutine function run `after` times, and crash in place of the next call only."""
    real, calls = getattr(owner, name), []

    async def counted(*arguments, **options):
        calls.append(None)
        if len(calls) == after + 1:
            raise Crash
        return await real(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)


async def talk(chat, text=MARKER):
    """Leaves `text` in a question, deltas, an answer, a title, state and a blob."""
    await (await chat.send(f"say {text}")).ending()
    await chat.set_title(text)
    await chat.set_state({"note": text})
    await chat.add({"role": "assistant", "content": "ok", "metadata": {"big": text * 20_000}})


async def everything(chat):
    events = [event.model_dump() async for event in chat.events()]
    return events, (await chat.history(branch="all")).items, (await chat.window()).messages


def read_list(path):
    return read_lists(Path(path))[0]

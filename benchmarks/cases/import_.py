"""`chatledger import`, beside `SQLiteSession.add_items` with one call for each conversation.

Our clock includes starting the command and parsing the file. The peer has the messages in memory.
"""

import json
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.commands import run_command
from benchmarks.contenders import peer
from benchmarks.conversations import Message, transcripts
from benchmarks.figures import Figure, Run
from benchmarks.servers import up
from benchmarks.stores.jobs import messages_per_second
from benchmarks.timing import interleaved

_SEED = "import"
_LENGTH = 100  # With short ones, the peer would spend its time opening sessions.
_FILE = Path("chats.jsonl")


async def measure(run: Run) -> AsyncIterator[Figure]:
    total = run.size(100_000, 400)
    shape = _SEED, total // _LENGTH, _LENGTH
    _write_file(transcripts(*shape))

    async def ours(number: int) -> float:
        data_dir = "--data-dir", f"ledger{number}"
        async with up(*data_dir):
            cost = await run_command("import", _FILE, "--project=bench", "--user=ada", *data_dir)
        return total / cost.seconds

    async def theirs(number: int) -> float:
        async with peer("sqlite_session", path=f"sessions{number}.db") as store:
            return await store.do(messages_per_second, *shape)

    rates = await interleaved(run.size(3, 1), {"ours": ours, "theirs": theirs})
    work, beside = f"import {total:,} messages, {_LENGTH} to a chat", "SQLiteSession.add_items"
    yield Figure(work, rates["ours"], "messages/s", beside, rates["theirs"], "import")


def _write_file(sessions: dict[str, list[Message]]) -> None:
    records = ({"id": session, "messages": messages} for session, messages in sessions.items())
    _FILE.write_text("\n".join(map(json.dumps, records)))

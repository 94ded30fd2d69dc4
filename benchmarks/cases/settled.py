"""Jobs that read the log, on streamed turns and on the same turns unstreamed.

A streamed answer has 100 deltas. The time is this process's CPU, which does all but serve the log.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import chatledger
from benchmarks.conversations import tokens
from benchmarks.figures import Figure, Run
from benchmarks.stock import conversation_id
from benchmarks.timing import interleaved
from chatledger import Chat, Ledger
from chatledger.domain.deltas import CallMetadata
from tests.rig.turns import start_external_turn

Job = Callable[[Ledger, int], Awaitable[object]]

_DELTAS = 100
_TOKENS_IN_A_DELTA = 5


async def measure(run: Run) -> AsyncIterator[Figure]:
    async with (
        chatledger.connect(data_dir="streamed") as streamed,
        chatledger.connect(data_dir="whole") as whole,
    ):
        ledgers = {True: streamed, False: whole}
        for streams, ledger in ledgers.items():
            chats = [ledger.conversation(conversation_id(n)) for n in range(run.size(8, 1))]
            await asyncio.gather(*(_converse(chat, run.size(25, 2), streams) for chat in chats))
            await ledger.catch_up()
        for name, job in _JOBS.items():
            plays = {key: partial(_cpu, job, ledger) for key, ledger in ledgers.items()}
            times = await interleaved(run.size(5, 1), plays)
            work = f"{name} on streamed turns, CPU"
            yield Figure(work, times[True], "ms", "unstreamed", times[False], "settled")


async def _converse(chat: Chat, turns: int, streams: bool) -> None:
    """The first question has a second answer, which is a branch to switch to."""
    await chat.add([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}])
    await chat.pop()
    await chat.add({"role": "assistant", "content": "Good day"})
    for number in range(turns):
        words = tokens(f"{chat.id}{number}", _DELTAS * _TOKENS_IN_A_DELTA)
        turn = await start_external_turn(chat, f"Question {number}")
        for seq in range(_DELTAS if streams else 0):
            text = "".join(words[seq * _TOKENS_IN_A_DELTA :][:_TOKENS_IN_A_DELTA])
            await turn.delta(seq, [text])
        await turn.end("completed", None if streams else "".join(words), CallMetadata(), None)


async def _cpu(job: Job, ledger: Ledger, number: int) -> float:
    ledger._parts.loader.forget_all()
    began = time.process_time()
    await job(ledger, number)
    return (time.process_time() - began) * 1000


async def _switch_and_back(ledger: Ledger, _: int) -> None:
    chat = ledger.conversation(conversation_id(0))
    await chat.switch(2)
    await chat.switch(3)


_JOBS: dict[str, Job] = {
    "rebuild": lambda ledger, _: ledger.rebuild(),
    "verify": lambda ledger, _: ledger.verify(),
    "backup": lambda ledger, _: ledger.backup(f"{time.time_ns()}.zip"),
    "export of messages": lambda ledger, _: ledger.export("out.jsonl", table="messages"),
    "export of events": lambda ledger, _: ledger.export("out.jsonl"),
    "export of a bundle": lambda ledger, _: ledger.export_bundle("bundle.zip"),
    "replay": lambda ledger, _: ledger.conversation(conversation_id(0)).replay(),
    "a switch to an old branch and back": _switch_and_back,
}

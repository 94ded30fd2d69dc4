"""A page of a long conversation's prompts, near its end and near its start."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial

import chatledger
from benchmarks.conversations import exchanges
from benchmarks.figures import Figure, Run
from benchmarks.stores.ledger import PROJECT
from benchmarks.timing import interleaved, milliseconds
from chatledger import Chat
from chatledger.api.internals import load

_PAGE = 50


async def measure(run: Run) -> AsyncIterator[Figure]:
    turns = run.size(5000, 300)
    async with chatledger.connect(data_dir="prompts") as ledger:
        await ledger.projects.put(PROJECT, {"memory": {"max_messages": 20, "summary": False}})
        chat, versions = ledger.conversation(f"ada:{PROJECT}:long"), []
        for question, answer in exchanges("long", turns):
            versions.append((await load(chat)).version)
            async with chat.turn(question, system_prompt="Be brief.") as turn:
                await turn.complete(answer)
        await ledger.catch_up()
        early, late = turns // 20, turns - _PAGE
        plays = {at: partial(_page_of_prompts, chat, versions[at]) for at in (early, late)}
        times = await interleaved(9, plays)
    work = f"{_PAGE} prompts from turn {late:,}"
    yield Figure(work, times[late], "ms", f"from turn {early:,}", times[early], "pages")


async def _page_of_prompts(chat: Chat, after: int, _: int) -> float:
    async def read() -> None:
        async with aclosing(chat.prompts(after)) as prompts:
            for _ in range(_PAGE):
                await anext(prompts)

    return await milliseconds(read())

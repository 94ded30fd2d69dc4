"""The checker catches a product that is broken on purpose, and passes the same story without."""

import asyncio
from contextlib import aclosing, suppress

import pytest

import chatledger
from chatledger.api.internals import external_turn
from chatledger.errors import LedgerError
from chatledger.log.tail import Tails
from chatledger.store.maintenance import MaintenanceRun
from tests.faults.checker import check
from tests.faults.records import Delta, Evidence, Journal, Shown
from tests.faults.sabotage import OF_TAILS
from tests.faults.script import answer_to, question_of
from tests.rig.turns import start_external_turn
from tests.rig.waiting import eventually

CHAT = "ada:default:first"
TURN = next(f"t{n}" for n in range(99) if len(answer_to(question_of(f"t{n}"))) > 3)


class Story:
    """One process streams an external turn, which another cancels."""

    def __init__(self, writer, other, monkeypatch):
        self.chat, self.elsewhere = writer.conversation(CHAT), other.conversation(CHAT)
        self.journal, self._other, self._monkeypatch = Journal(), other, monkeypatch

    async def send(self, *numbers):
        for seq in numbers:
            text = answer_to(question_of(TURN))[seq]
            with suppress(LedgerError):
                await external_turn(self.chat, TURN).delta(seq, [text])
                self.journal.deltas.append(Delta(CHAT, TURN, seq, text))

    async def trim(self):
        await self._other._parts.trimmer.trim(MaintenanceRun())

    async def no_fence(self):
        await self.elsewhere.window()
        await self.send(1, 2)
        await self.elsewhere.cancel()

    async def no_confirmation(self):
        await self.elsewhere.cancel()
        await self.trim()
        await self.send(1)

    async def trim_open_tails(self):
        await self.send(1, 2)
        await self.trim()
        await self.elsewhere.cancel()

    async def show_before_append(self):
        self.journal.shown.append(shown := Shown(CHAT, None, 0))
        append = Tails.append

        async def follow():
            async with aclosing(self.chat.events(follow=True)) as events:
                with suppress(LedgerError):
                    while not (event := await anext(events)).status:
                        shown.events.append(event.model_dump(mode="json"))

        async def overtaken(tails, tail, record, deadline):
            self._monkeypatch.setattr(Tails, "append", append)
            await self.elsewhere.cancel()
            return await append(tails, tail, record, deadline)

        following = asyncio.create_task(follow())
        await eventually(lambda: shown.events and shown.events[-1]["type"] == "turn.delta")
        self._monkeypatch.setattr(Tails, "append", overtaken)
        await self.send(1)
        await asyncio.wait_for(following, 10)


@pytest.mark.parametrize("is_broken", [False, True])
@pytest.mark.parametrize("name", OF_TAILS)
async def test_a_broken_protocol_is_caught(ledger, nats_url, monkeypatch, name, is_broken):
    if is_broken:
        OF_TAILS[name](monkeypatch.setattr)
    async with chatledger.connect(nats_url=nats_url) as other:
        story = Story(ledger, other, monkeypatch)
        await start_external_turn(story.chat, question_of(TURN), turn_id=TURN)
        await story.send(0)
        await getattr(story, name)()
        log = {CHAT: [event.model_dump(mode="json") async for event in story.elsewhere.events()]}
    broken = {promise for promise, _ in check(Evidence(story.journal, [], log, {}, {}))}
    assert broken == ({"durable before visible"} if is_broken else set())

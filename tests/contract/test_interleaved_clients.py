"""Seeded clients of every API interleave through two gateways, under holds and erasures.

Each question, answer and tool result is one word that nothing else has. The provider holds every
request until the test lets it go, so one that waited for another would never arrive.
`INTERLEAVED_SEEDS=200` tries more seeds.
"""

import asyncio
import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from random import Random
from urllib.parse import unquote

import pytest

from chatledger.audit.bundle_reader import open_bundle
from chatledger.domain.ids import parent_of
from chatledger.errors import Erased, Held
from tests.contract.apis import RELAYED
from tests.rig.anthropic_provider import AnthropicProvider
from tests.rig.provider import Gate, Status, ToolCall
from tests.rig.waiting import eventually

SEEDS = range(int(os.environ.get("INTERLEAVED_SEEDS", "2")))
ROUNDS, USERS = 20, ("ada", "bob")
WORD = re.compile(r"\bword\d+x\b")
SUMMARY = "This session is being continued from a previous conversation: "


class HoldingProvider(AnthropicProvider):
    """Plays the script of the call whose number is the request's `seed`."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def _script_for(self, request):
        call = self.calls[request.body["seed"]]
        call.received = request.body
        self.queue(call.gate, call.answer)
        return super()._script_for(request)


@pytest.fixture
def provider():
    with HoldingProvider() as scripted:
        yield scripted


@dataclass
class Call:
    answer: object
    gate: Gate = field(default_factory=Gate)
    task: asyncio.Task | None = None
    received: dict | None = None
    is_let_go: bool = False

    def let_go(self):
        self.is_let_go = True
        self.gate.open()

    @property
    def conversation(self):
        return unquote(self.task.result().headers.get("x-conversation-id", ""))

    @property
    def words(self):
        return {*WORD.findall(json.dumps(self.received)), *WORD.findall(str(self.answer))}


class Refused(Exception):
    """The client's conversation has been erased."""


class Client:
    """A program that keeps its own history, as a list of turns that each begin with a question."""

    def __init__(self, world, api, user, session, agent=None):
        self.world, self.api, self.user, self.session, self.agent = world, api, user, session, agent
        self.random = Random(world.random.random())
        self.turns, self.conversation = [], None

    async def live(self):
        acts = [self.ask, self.ask, self.use_tool, self.trim, self.edit, self.regenerate]
        acts += [self.retry, self.compact, self.compare, self.ask_beside_title, self.delegate]
        while not self.world.is_over:
            try:
                await (self.random.choice(acts) if self.turns else self.ask)()
            except Refused:
                self.turns, self.session = [], self.session and self.world.word()

    async def ask(self):
        self.turns.append([self.question()])
        await self.get_answer()

    async def use_tool(self):
        self.turns.append([self.question()])
        call_id = f"call_{len(self.world.provider.calls)}_{self.random.getrandbits(64)}"
        await self.send(self.history, ToolCall("look", id=call_id))
        self.turns[-1] += self.api.tool_step(call_id, self.world.word())
        await self.get_answer()

    async def trim(self):
        self.turns = self.turns[-self.random.randint(1, 3) :]
        await self.ask()

    async def edit(self):
        del self.turns[self.random.randrange(len(self.turns)) :]
        await self.ask()

    async def regenerate(self):
        self.turns[-1].pop()
        await self.get_answer()

    async def retry(self):
        self.turns.append([self.question()])
        await self.send(self.history, Status(503))
        await self.get_answer()

    async def compact(self):
        summary = await self.send([*self.history, self.question()], side="compaction")
        kept = self.turns[-1:] if self.random.random() < 0.5 else []
        noted = {"role": "assistant", "content": self.world.word()}
        self.turns = [[{"role": "user", "content": SUMMARY + summary}, noted], *kept]
        await self.ask()

    async def compare(self):
        self.turns.append([self.question()])
        answers = await together(self.send(self.history), self.send(self.history))
        self.turns[-1].append({"role": "assistant", "content": self.random.choice(answers)})

    async def ask_beside_title(self):
        await together(self.send([self.question()], side="title"), self.ask())

    async def delegate(self):
        names = [self.world.word(), self.world.word()]
        agents = [Client(self.world, self.api, self.user, self.session, name) for name in names]
        await together(self.ask(), *(agent.use_tool() for agent in agents))

    @property
    def history(self):
        return [entry for turn in self.turns for entry in turn]

    def question(self):
        return {"role": "user", "content": self.world.word()}

    async def get_answer(self):
        answer = await self.send(self.history)
        self.turns[-1].append({"role": "assistant", "content": answer})

    async def send(self, history, answer=None, side=""):
        calls = self.world.provider.calls
        body = self.api.asking(*history, seed=len(calls), stream=self.random.random() < 0.5)
        body = self.api.instructed(body, f"You help. The time is {len(calls)}.")
        if body["stream"] and self.api.speaks == "chat":
            body["stream_options"] = {"include_usage": True}
        headers = {"X-User-Id": self.user, "X-Chatledger-Side": side}
        if self.session:
            named = "X-Claude-Code-Session-Id" if self.agent else "X-Session-Id"
            headers |= {named: self.session, "X-Claude-Code-Agent-Id": self.agent or ""}
        calls.append(call := Call(answer or self.world.word()))
        gateway = self.random.choice(self.world.gateways)
        call.task = asyncio.create_task(gateway.post(self.api.path, json=body, headers=headers))
        response = await call.task
        self.conversation = call.conversation or self.conversation
        if response.status_code == 410 or self.conversation in self.world.erased:
            raise Refused
        assert response.status_code == getattr(answer, "code", 200), response.text
        assert call.received == body
        return call.answer


async def together(*work):
    """As `gather`, but it raises only once all have ended."""
    results = await asyncio.gather(*work, return_exceptions=True)
    errors = [each for each in results if isinstance(each, Exception)]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, Refused))
    return results


class World:
    """The clients, the order in which they are answered, and an officer who holds and erases."""

    def __init__(self, seed, ledger, provider, gateways):
        self.random, self.ledger, self.provider = Random(seed), ledger, provider
        self.gateways, self.is_over = gateways, False
        self.held, self.erased, self._numbers = set(), set(), count()
        self.threads_seen = set()
        self.clients = [
            Client(self, api, self.random.choice(USERS), session)
            for api in RELAYED
            for session in (self.word(), None)
        ]

    def word(self):
        return f"word{next(self._numbers)}x"

    async def run(self):
        async with asyncio.TaskGroup() as group:
            lives = [group.create_task(client.live()) for client in self.clients]
            for number in range(ROUNDS):
                await eventually(self.nobody_waits)
                for call in self.provider.calls:
                    if self.random.random() < 0.6:
                        call.let_go()
                if number % 5 == 4:
                    await self.use_custody()
                await eventually(self.answers_have_arrived)
            self.is_over = True
            await eventually(lambda: self.open_all() and all(life.done() for life in lives), 30)

    def nobody_waits(self):
        under_way = [call for call in self.provider.calls if not call.task.done()]
        return under_way and all(call.received for call in under_way)

    def answers_have_arrived(self):
        return all(call.task.done() for call in self.provider.calls if call.is_let_go)

    def open_all(self):
        return [call.let_go() for call in self.provider.calls]

    async def use_custody(self):
        """Hold or erase the conversation of a client, whose next requests are under way."""
        standing = {client.conversation for client in self.clients} - {None, *self.erased}
        if not standing:
            return
        name = self.random.choice(sorted(standing))
        self.threads_seen |= {each["id"] for each in (await self.ledger.threads(name)).items}
        if name in self.held:
            with pytest.raises(Held):
                await self.ledger.erase(name)
        elif self.random.random() < 0.5:
            self.held.add(name)
            await self.ledger.hold(name)
        else:
            self.erased.add(name)
            await self.ledger.erase(name)


def root_of(name):
    return parent_of(name) or name


def canonical(body):
    return json.dumps(body, sort_keys=True)


def story(calls, line):
    """What the clients sent to a conversation, for the message of a failure."""
    ours = (call for call in calls if call.conversation == root_of(line))
    return "\n".join(f"{WORD.findall(json.dumps(c.received))} -> {c.answer}" for c in ours)


async def bundled(ledger, users):
    """The words of each line's messages, and the requests, as the users' bundles hold them."""
    words, requests = {}, Counter()
    for user in users:
        await ledger.export_bundle(f"{user}.zip", user=user)
        with open_bundle(f"{user}.zip") as bundle:
            for chat in bundle.conversations():
                said = [event.data.get("message") async for event in chat.events()]
                texts = [json.dumps(each.get("content")) for each in said if each]
                words[chat.entry.conversation] = Counter(WORD.findall(" ".join(texts)))
                requests.update([canonical(prompt.body) async for prompt in chat.prompts()])
    return words, requests


@pytest.mark.parametrize("seed", SEEDS)
async def test_all_that_was_said_is_recorded_once_and_in_custody(
    start_gateway, ledger, provider, seed
):
    gateways = [await start_gateway(provider_api="chat,responses,anthropic") for _ in range(2)]
    world = World(seed, ledger, provider, gateways)

    await world.run()

    kept = [c for c in provider.calls if c.received and c.conversation not in world.erased]
    rows = (await ledger.conversations(threads=True, limit=500)).items
    words, requests = await bundled(ledger, {row["user"] for row in rows})
    assert words.keys() == {row["id"] for row in rows}
    twice = {(line, word) for line in words for word, times in words[line].items() if times > 1}
    assert twice == set(), story(kept, min(twice)[0])

    for name, word in {(call.conversation, word) for call in kept for word in call.words}:
        assert any(word in words[line] for line in words if root_of(line) == name), (name, word)
        hits = (await ledger.search(word, user=name.partition(":")[0])).items
        assert name in {root_of(hit["conversation"]) for hit in hits}, (name, word)

    live = [prompt for row in rows async for prompt in ledger.conversation(row["id"]).prompts()]
    assert requests == Counter(canonical(call.received) for call in kept)
    assert requests == Counter(canonical(prompt.body) for prompt in live if prompt.verified)

    assert {row["id"] for row in rows if row["held"]} == {
        line for line in words if root_of(line) in world.held
    }
    assert world.erased.isdisjoint(map(root_of, words))
    for thread in world.threads_seen - words.keys():
        with pytest.raises(Erased):
            await ledger.conversation(thread).add("Is it gone?")
    assert (await ledger.verify()).problems == []

"""One contract, wherever a cold load's snapshot comes from."""

from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from redis import Redis as Client

from chatledger.domain.commands.branches import Pop
from chatledger.domain.commands.pins_and_slots import Pin, SetState
from chatledger.domain.commands.preview import preview
from chatledger.domain.commands.writes import AddMessages
from chatledger.errors import Misconfigured, Unavailable
from chatledger.store.loader import open_loader
from chatledger.store.snapshot import Snapshot, fold_through
from chatledger.store.writer import Writer
from tests.memory.story import calling, contents, exchanges, policy, result, user
from tests.rig.servers import Redis
from tests.rig.waiting import eventually

TTL_SECONDS = 600
in_redis = pytest.mark.parametrize("place", ["redis"], indirect=True)


@dataclass
class Place:
    """Makes instances that have nothing but the log and this kind of snapshot in common."""

    ledger: object
    conversation: object
    kind: str
    url: str
    stack: AsyncExitStack

    def instance(self):
        parts = self.ledger._parts
        stored = parts.views.snapshot if self.kind == "sql" else None
        url = self.url if self.kind == "redis" else None
        return open_loader(parts.log, stored, url, TTL_SECONDS, parts.views.require_whole)

    async def loader(self):
        return await self.stack.enter_async_context(self.instance())

    async def execute(self, loader, *commands):
        parts = self.ledger._parts
        writer = Writer(parts.log, loader, parts.turns.host.live, parts.metrics, parts.rules)
        for command in commands:
            await writer.execute(self.conversation, command, "test")

    async def store(self, *commands):
        async with self.instance() as loader:
            await self.execute(loader, *commands)
        if self.kind == "sql":
            await self.ledger.catch_up()

    async def cold(self):
        async with self.instance() as loader:
            return await loader.current(self.conversation)

    async def folded(self):
        log = self.ledger._parts.log
        head = await log.head(log.address(self.conversation))
        return await fold_through(log, Snapshot.empty(str(self.conversation)), head)


@pytest.fixture(params=["process", "sql", "redis"])
async def place(request, ledger, chat, redis, client):
    async with AsyncExitStack() as stack:
        yield Place(ledger, chat.conversation, request.param, redis.url, stack)


@pytest.fixture
def client(redis):
    with Client.from_url(redis.url) as connected:
        connected.flushall()
        yield connected


async def test_a_cold_load_equals_the_fold_and_reads_only_the_tail(place, chat, monkeypatch):
    monkeypatch.setattr(
        "chatledger.store.redis_snapshots._READ_SECONDS", 30
    )  # On a busy machine too.
    odd = user("\x00 订单 \u2028", importance=0.75) | {"seed": 2**63, "weight": 1.0}
    start = AddMessages([odd, calling("c"), result("c"), *exchanges(520)])
    await place.store(start, Pin(3, pinned=True), SetState({"order": 42}), Pop())
    stored = await place.folded()
    await chat.add("the tail")
    whole, log, starts = await place.folded(), place.ledger._parts.log, []
    read = log.read

    def noted(address, after, head):
        starts.append(after.version)
        return read(address, after, head)

    monkeypatch.setattr(log, "read", noted)
    assert await place.cold() == whole
    assert set(starts) == {0 if place.kind == "process" else stored.state.version}


async def test_instances_that_take_turns_see_each_others_writes(place):
    loaders = [await place.loader(), await place.loader()]
    for number in range(6):
        await place.execute(loaders[number % 2], AddMessages([user(str(number))]))
    for loader in loaders:
        state = (await loader.current(place.conversation)).state
        assert contents(preview(state, policy(), datetime.now(UTC)).messages) == [
            "\n\n".join("012345")
        ]


@in_redis
async def test_writes_go_behind_and_together_with_a_ttl(place, client):
    client.config_resetstat()
    await place.execute(await place.loader(), *[AddMessages([user("q")])] * 30)
    [name] = await eventually(client.keys)
    assert name.decode().endswith(
        f"{place.ledger._parts.log.layout.epoch}:{place.conversation.key}"
    )
    assert 0 < client.ttl(name) <= TTL_SECONDS
    assert client.info("commandstats")["cmdstat_set"]["calls"] < 30


@in_redis
async def test_a_flushed_or_damaged_entry_changes_no_answer(place, client):
    await place.store(AddMessages(exchanges(2)), AddMessages([user("q")]))
    [name] = client.keys()
    forked = client.get(name).replace((await place.folded()).position.digest.encode(), b"other")
    for damage in (b"", b"\xff{", b"[1, 2]", forked.replace(b"q0", b"xx")):
        client.set(name, damage)
        assert await place.cold() == await place.folded()
    client.flushall()
    await place.store(AddMessages([user("after")]))
    assert await place.cold() == await place.folded()


@in_redis
@pytest.mark.parametrize("fault", ["kill", "pause"])
async def test_losing_redis_in_mid_conversation_changes_no_answer(place, fault):
    with Redis() as server:
        place.url = server.url
        await place.store(AddMessages(exchanges(2)), AddMessages([user("before")]))
        getattr(server, fault)()
        await place.store(AddMessages([user("after")]))
        assert await place.cold() == await place.folded()


@in_redis
async def test_erasing_removes_the_entry_and_what_waits_to_be_written(place, client):
    await place.store(AddMessages(exchanges(1)))
    async with place.instance() as loader:
        await place.execute(loader, AddMessages([user("secret")]))
        await loader.erase(place.conversation.key)
        assert loader.cached(place.conversation) is None
    assert client.keys() == []


@pytest.mark.needs("redis")
async def test_a_bad_url_or_a_failed_erasure_is_reported(ledger):
    with pytest.raises(Misconfigured, match="CHATLEDGER_REDIS_URL"):
        await open_loader(ledger._parts.log, None, "localhost", 1, None).__aenter__()
    with Redis() as server:
        async with open_loader(
            ledger._parts.log, None, server.url, 1, ledger._parts.views.require_whole
        ) as loader:
            server.kill()
            with pytest.raises(Unavailable):
                await loader.erase("key")

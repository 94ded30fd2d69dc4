"""Partitions between the nodes of a cluster, with clients on both sides."""

import asyncio
import time
from contextlib import suppress

import pytest

from chatledger.errors import Unavailable
from tests.log.ledgers import ID, address_of, connect, logged, texts
from tests.rig.provider import Gate
from tests.rig.servers import NatsCluster, NatsServer, PartitionableCluster
from tests.rig.waiting import eventually

BARRIER = "$JS.API.STREAM.MSG.DELETE.CHAT_0"
LEASE = 2


@pytest.fixture
def cluster():
    with PartitionableCluster() as started:
        yield started


def connection_of(ledger):
    return ledger._parts.log.connection


async def lead_from(cluster, node, streams=("CHAT_0", "CHAT_TAIL_0")):
    await asyncio.to_thread(cluster.lead_from, node, streams)


async def available(request):
    """The answer in a list, or an empty list in place of a 503."""
    with suppress(Unavailable):
        return [await request]
    return []


async def once_available(request):
    return (await eventually(lambda: available(request()), timeout=40))[0]


async def overhear(ledger, subject):
    """The times at which messages come on a subject, from now on."""
    times = []
    await connection_of(ledger).on_notice(subject, lambda _: times.append(time.monotonic()))
    await connection_of(ledger).client.flush()
    return times


async def test_a_leader_that_is_cut_off_gives_no_stale_read_and_no_quarantine(cluster):
    cut_off = cluster.leader()  # The cluster's own leader is the slowest to notice.
    other = cluster.others(cut_off)[0]
    async with connect(cut_off.url, partitions=1) as a, connect(other.url) as b:
        here, there = a.conversation(ID), b.conversation(ID)
        await lead_from(cluster, cut_off)
        await here.add("before")
        assert await texts(here) == ["before"]
        with cluster.isolated(cut_off):
            await asyncio.to_thread(cluster.leader, "CHAT_0", cluster.others(cut_off))
            await once_available(lambda: there.add("after", idempotency_key="k"))
            await once_available(b.catch_up)
            reads = texts(here), logged(here), here.window(), a.backup("backup.zip")
            outcomes = await asyncio.gather(*reads, return_exceptions=True)
            assert [each for each in outcomes if not isinstance(each, Unavailable)] == []
        assert await once_available(lambda: texts(here)) == ["before", "after"]
        assert (await b.status())["quarantine"] == []
        assert (await once_available(lambda: b.backup("whole.zip"))).missing == 0


@pytest.mark.parametrize("how", ["isolate", "mute"])
async def test_a_reaper_on_an_isolated_node_ends_no_healthy_turn(cluster, provider, how):
    cut_off, other, _ = cluster.nodes
    model = {"openai_base_url": provider.url, "model": "scripted"}
    async with (
        connect(other.url, partitions=1, **model) as owner,
        connect(cut_off.url, lease_seconds=LEASE, serving=True) as reaper,
    ):
        await lead_from(cluster, other)
        calls = await overhear(reaper, "chatledger.leases")
        provider.queue("Hel", gate := Gate(), "lo")
        reply = await owner.conversation(ID).send("Hi")
        watches = await eventually(lambda: reaper._parts.leases._watches)

        def has_lapsed_or_outlasted_the_lease():
            return not watches or (calls and calls[-1] - calls[0] > 1.5 * LEASE)

        with cluster.isolated(cut_off, how):
            calls.clear()
            await eventually(has_lapsed_or_outlasted_the_lease, timeout=20)
        await once_available(lambda: texts(reaper.conversation(ID)))
        calls.clear()
        with suppress(AssertionError):  # Nobody asks after a turn that has been ended.
            await eventually(lambda: len(calls) > 10)
        gate.open()
        assert (await reply.ending()).status == "completed"


async def test_a_process_leaves_an_isolated_node_within_15_seconds(cluster):
    async with connect(cluster.url, partitions=1, serving=True) as ledger:
        client, chat = connection_of(ledger).client, ledger.conversation(ID)
        [node] = [each for each in cluster.nodes if each.port == client.connected_url.port]
        await lead_from(cluster, node)
        with cluster.isolated(node):
            await eventually(lambda: client.is_connected and client.stats["reconnects"], 15)
            assert client.connected_url.port != node.port
            await once_available(lambda: chat.add("moved", idempotency_key="k"))
            assert await once_available(lambda: texts(chat)) == ["moved"]


async def test_long_conversations_are_read_while_a_follower_is_cut_off(cluster):
    """The cluster goes on placing a third of the consumers on that node."""
    leader = cluster.leader()
    async with connect(leader.url, partitions=1) as ledger:
        await lead_from(cluster, leader)
        chat = ledger.conversation(ID)
        for number in range(20):
            await chat.add(str(number))
        with cluster.isolated(cluster.others(leader)[0]):
            for _ in range(10):
                assert len(await logged(chat)) == 20


async def test_a_write_that_only_a_deposed_leader_refuses_is_stored_once(cluster):
    async with connect(cluster.url, partitions=1) as ledger:
        chat, connection = ledger.conversation(ID), connection_of(ledger)

        async def refuse(message):
            await message.respond(b'{"error": {"code": 400, "err_code": 10071}}')

        async with connection.subscribed(address_of(chat).subject, refuse, most=1):
            await chat.add("once")
        assert await logged(chat) == ["once"]


async def test_reads_that_wait_together_share_a_barrier_that_stores_nothing(cluster):
    async with connect(cluster.url, partitions=1) as ledger:
        chat, log = ledger.conversation(ID), ledger._parts.log
        await chat.add("x" * 1000)
        info = await log.connection.stream_info("CHAT_0")
        full = info["config"] | {"max_bytes": info["state"]["bytes"]}
        await log.connection.api("STREAM.UPDATE.CHAT_0", full)
        barriers = await overhear(ledger, BARRIER)
        heads = await asyncio.gather(*(log.head(address_of(chat)) for _ in range(200)))
        assert {head.seq for head in heads} == {1}
        assert 1 <= len(barriers) <= 4
        assert (await log.connection.stream_info("CHAT_0"))["state"] == info["state"]


@pytest.mark.parametrize("kind", [NatsServer, NatsCluster])
async def test_one_replica_needs_no_barrier(kind):
    with kind() as nats:
        async with connect(nats.url, partitions=1, replicas=1) as ledger:
            chat, barriers = ledger.conversation(ID), await overhear(ledger, BARRIER)
            await chat.add("Hi")
            assert await texts(chat) == await logged(chat) == ["Hi"]
            assert barriers == []

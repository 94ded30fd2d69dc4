import asyncio
import shutil
from contextlib import aclosing

import psutil
import pytest

import chatledger
from chatledger.errors import LogUnavailable, Misconfigured, Quarantined
from tests.log.ledgers import ID, connect, consumed, consuming, logged, texts
from tests.rig.waiting import eventually


async def is_healthy(ledger):
    return (await ledger.status())["healthy"]


@pytest.mark.parametrize(("fail", "recover"), [("kill", "start"), ("pause", "resume")])
async def test_requests_are_refused_and_all_recovers(ledger, chat, nats_server, fail, recover):
    async with consuming(ledger), aclosing(chat.events(follow=True)) as followed:
        await chat.add("before")
        await anext(followed)
        getattr(nats_server, fail)()
        doubtful = ledger.conversation("bob:shop:first")
        requests = doubtful.add("x" * 100_000), chat.window(), chat.history()
        for outcome in await asyncio.gather(*requests, return_exceptions=True):
            assert isinstance(outcome, LogUnavailable)
        await eventually(lambda: not ledger._parts.log.connection.is_up)
        with pytest.raises(LogUnavailable, match="unreachable"):
            await chat.add("refused")
        assert not await is_healthy(ledger)

        getattr(nats_server, recover)()
        await eventually(lambda: is_healthy(ledger))
        await chat.add("after")
        assert (await anext(followed)).version == 2
        await consumed(ledger)
        assert await texts(chat) == await logged(chat) == ["before", "after"]


async def test_an_open_turn_waits_out_a_restart(chat, nats_server):
    async with chat.turn("Hi") as turn:
        nats_server.kill()
        completing = asyncio.create_task(turn.complete("Hello"))
        await eventually(lambda: not chat._parts.log.connection.is_up)
        nats_server.start()
        await completing
    assert await texts(chat) == ["Hi", "Hello"]


async def test_closing_does_not_wait_for_a_frozen_server(nats_server):
    async with connect(nats_server.url, partitions=1) as ledger, consuming(ledger):
        await ledger.conversation(ID).add("Hi")
        await consumed(ledger)
        nats_server.pause()
        client = ledger._parts.log.connection.client
        client._transport.write(b"PONG\r\n" * 5_000_000)  # More than the sockets can hold.


async def test_a_killed_embedded_server_is_started_again(tmp_path):
    async with chatledger.connect() as ledger:
        chat = ledger.conversation(ID)
        await chat.add("before")
        [server] = [
            process
            for process in psutil.process_iter(["name", "cwd"])
            if process.info["name"] == "nats-server" and str(tmp_path) in str(process.info["cwd"])
        ]
        server.kill()
        await eventually(lambda: ledger._parts.log.connection.client.stats["reconnects"])
        await chat.add("after")
        assert await texts(chat) == ["before", "after"]


@pytest.mark.parametrize("restored", [True, False])
async def test_a_log_that_is_replaced_under_a_running_ledger_is_a_loss(
    ledger, chat, nats_server, tmp_path, restored
):
    async def replace(change):
        nats_server.stop()
        change()
        reconnected.clear()
        nats_server.start()
        await reconnected.wait()

    async def note():
        reconnected.set()

    def swap():
        shutil.rmtree(store)
        if restored:
            shutil.copytree(tmp_path / "backup", store)

    async def reload_after_a_check():
        """What a consumer may do between the reconnection and the news of the other log."""
        await ledger._parts.store.require_own()
        await reload_layout()

    reload_layout = ledger._parts.log.reload_layout
    ledger._parts.log.reload_layout = reload_after_a_check
    store, reconnected = nats_server.folder / "jetstream", asyncio.Event()
    ledger._parts.log.connection.on_return.append(note)
    await chat.add("kept")
    await replace(lambda: shutil.copytree(store, tmp_path / "backup"))
    async with consuming(ledger):
        await chat.add("lost")
        await ledger.conversation("bob:shop:lost").add("lost")
        await consumed(ledger)
        await replace(swap)
        if restored:  # It is the same log, so the views prove that it has lost commits.
            with pytest.raises(Quarantined):
                await chat.add("over the gap")
            assert (await ledger.accept_loss("saved")).messages == 3
        else:
            with pytest.raises(Misconfigured, match="a log that is not here"):
                await chat.add("over the views")
            with pytest.raises(Misconfigured, match="a log that is not here"):
                await ledger.new_conversation(user="ada", project="shop").add("beside them")
            assert (await ledger.accept_loss("saved")).messages == 3
        await chat.add("new")
        assert await texts(chat) == (["kept", "new"] if restored else ["new"])
        assert [item["id"] for item in (await ledger.conversations()).items] == [ID]
        assert (await ledger.verify()).problems == []

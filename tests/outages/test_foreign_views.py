import shutil

import pytest

from chatledger import restore
from chatledger.errors import Misconfigured, Quarantined
from chatledger.settings import load_settings
from tests.log.ledgers import ID, connect, texts
from tests.rig.servers import NatsServer


async def say(url, *said, to=ID, **settings):
    async with connect(url, partitions=1, **settings) as ledger:
        for text in said:
            await ledger.conversation(to).add(text)
        await ledger.catch_up()


async def shows_only(url, said):
    async with connect(url) as ledger:
        chat = ledger.conversation(ID)
        assert [each["content"] for each in (await chat.window()).messages] == ["\n\n".join(said)]
        assert [item["id"] for item in (await ledger.conversations()).items] == [ID]
        assert await texts(chat) == said
        assert (await ledger.verify()).problems == []


async def test_a_view_of_another_log_is_kept_and_never_served(nats_url):
    with NatsServer() as other:
        await say(other.url, "theirs", "theirs")
        await say(other.url, "theirs", to="bob:shop:first")
        await say(nats_url, "a", "b", "c", data_dir="elsewhere")
        async with connect(nats_url) as ledger:
            chat = ledger.conversation(ID)
            for use in (chat.history, ledger.rebuild, ledger.verify, lambda: chat.add("d")):
                with pytest.raises(Misconfigured, match="2 conversations of a log that is not"):
                    await use()
            assert not (await ledger.status())["healthy"]
        async with connect(other.url) as ledger:
            assert (await ledger.status())["views"]["history"] == {"generation": 1, "lag": 0}


async def test_a_restore_replaces_the_views_of_the_log_before_it(nats_url):
    with NatsServer() as old:
        await say(old.url, "a", "b")
        async with connect(old.url) as ledger:
            await ledger.backup("backup.zip")
        await say(old.url, "too late", to="bob:shop:first")
    settings = load_settings(nats_url=nats_url, data_dir="elsewhere")
    await restore("backup.zip", erasures=[], settings=settings)
    await shows_only(nats_url, ["a", "b"])


@pytest.mark.parametrize("since", [[], ["x", "y", "z"]])
async def test_a_view_ahead_of_an_older_copy_of_its_log_is_kept_and_never_served(
    nats_server, since
):
    store, url = nats_server.folder / "jetstream", nats_server.url
    await say(url, "a", "b")
    nats_server.stop()
    shutil.copytree(store, "backup")
    nats_server.start()
    await say(url, "lost")
    await say(url, "lost", to="bob:shop:first")
    nats_server.stop()
    shutil.rmtree(store)
    shutil.copytree("backup", store)
    nats_server.start()
    await say(url, *since, data_dir="elsewhere")
    async with connect(url) as ledger:
        chat = ledger.conversation(ID)
        for read in (chat.window, chat.history):
            with pytest.raises(Quarantined, match="lost from the log"):
                await read()
        named = {problem.conversation for problem in (await ledger.verify()).problems}
        assert named == {ID, "bob:shop:first"}

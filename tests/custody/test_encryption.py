import pytest

import chatledger
from chatledger.errors import Misconfigured
from tests.custody.conftest import MASTER
from tests.custody.traces import MARKER, files_holding, talk

NEW = "another master key, as long"


async def texts(**keys):
    async with chatledger.connect(**keys) as ledger:
        return [item["content"] for item in (await ledger.conversation("a:p:s").history()).items]


@pytest.fixture
async def encrypted():
    async with chatledger.connect(encryption_key=MASTER) as ledger:
        await ledger.conversation("a:p:s").add(MARKER)
        assert (await ledger.recall(project="p", user="a", q=MARKER)).items
        await ledger.catch_up()


@pytest.mark.usefixtures("encrypted")
async def test_only_the_right_key_opens_the_ledger():
    assert files_holding(MARKER) == []
    assert await texts(encryption_key=MASTER) == [MARKER]
    with pytest.raises(Misconfigured, match="is encrypted"):
        await texts()
    with pytest.raises(Misconfigured, match="not this ledger's key"):
        await texts(encryption_key=NEW)


@pytest.mark.usefixtures("encrypted")
async def test_after_a_rotation_only_the_new_key_is_needed():
    async with chatledger.connect(encryption_key=NEW, previous_encryption_key=MASTER) as ledger:
        assert await ledger.rotate_key() == 2

    assert await texts(encryption_key=NEW) == [MARKER]
    with pytest.raises(Misconfigured):
        await texts(encryption_key=MASTER)


async def test_a_process_that_knows_both_keys_goes_on_through_a_rotation(nats_url):
    def connect(current, previous=None):
        return chatledger.connect(
            nats_url=nats_url, encryption_key=current, previous_encryption_key=previous
        )

    async with connect(MASTER) as unprepared, connect(MASTER, NEW) as prepared:
        async with connect(NEW, MASTER) as rotating:
            with pytest.raises(Misconfigured, match="swap"):
                await prepared.rotate_key()
            await rotating.rotate_key()

        await prepared.conversation("a:p:s").add(MARKER)
        with pytest.raises(Misconfigured, match="rotated"):
            await unprepared.conversation("a:p:other").add(MARKER)

    assert await texts(nats_url=nats_url, encryption_key=NEW) == [MARKER]


async def test_turning_it_on_encrypts_the_views_and_what_is_written_from_then_on(clear):
    await clear.conversation("a:p:s").add("from before")
    await clear.catch_up()

    async with chatledger.connect(encryption_key=MASTER, model="echo") as ledger:
        await talk(ledger.conversation("a:p:s"))
        await ledger.archive("a:p:s")
        await ledger.catch_up()

        assert (await ledger.conversation("a:p:s").history()).items[0]["content"] == "from before"
        assert files_holding(MARKER) == []
        assert not [name for name in files_holding("from before") if "views" in name]
        with pytest.raises(Misconfigured, match="now encrypted"):
            await clear.catch_up()

import pytest

import chatledger
from chatledger.errors import Misconfigured
from tests.custody.conftest import MASTER
from tests.custody.traces import MARKER, files_holding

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

from datetime import datetime

import pytest

from chatledger.errors import Conflict, InvalidInput
from chatledger.views.sql import tables
from tests.log.ledgers import texts

AWKWARD = ["nul\0here", "line\u2028break", "张三说你好", "👩‍👩‍👧 🎉", " '\\%_ "]


async def ids(ledger, **query):
    return [item["id"] for item in (await ledger.conversations(**query)).items]


async def pages(read, **query):
    found = [await read(**query)]
    while found[-1].next:
        found.append(await read(cursor=found[-1].next, **query))
    return [[item["id"] for item in page.items] for page in found]


@pytest.mark.usefixtures("patient_snapshots")
async def test_text_and_ids_come_back_exactly(ledger):
    users = ["ada", "Ada", "ada ", "adá", "张三", "🎉", "🎈", "auth0|42:x"]
    for user in users:
        said = [{"role": "user", "content": text, "extra": [user]} for text in AWKWARD]
        await ledger.conversation(f"{user}:shop:s").add(said)
    await ledger.conversation("bob:Shop:s").add("Hi")
    await ledger.catch_up()
    for user in users:
        chat = ledger.conversation(f"{user}:shop:s")
        items = (await chat.history()).items
        assert [(m["content"], m["extra"]) for m in items] == [(t, [user]) for t in AWKWARD]
        assert await ids(ledger, user=user) == [chat.id]
        snapshot = await ledger._parts.views.snapshot(chat.conversation)
        assert [entry.message["content"] for entry in snapshot.state.memory.entries] == AWKWARD
    assert await ids(ledger, project="Shop") == ["bob:Shop:s"]


async def test_a_20_mb_message_comes_back_whole(ledger, chat):
    text = "图🎉abc" * 2_000_000
    await chat.add(text)
    await chat.add("after")
    await ledger.catch_up()
    ledger._parts.loader.forget_all()
    is_whole = await texts(chat) == [text, "after"]
    assert is_whole
    assert (await chat.window()).version == 2


async def test_messages_and_conversations_page_in_order_and_by_time(ledger, chat):
    for number in range(1, 8):
        await chat.add(str(number))
    assert await pages(chat.history, limit=3) == [[1, 2, 3], [4, 5, 6], [7]]
    assert await pages(chat.history, limit=4, order="desc") == [[7, 6, 5, 4], [3, 2, 1]]
    assert await pages(chat.history, limit=7) == [[1, 2, 3, 4, 5, 6, 7]]
    times = [datetime.fromisoformat(item["created_at"]) for item in (await chat.history()).items]
    assert await texts(chat, since=times[2], until=times[5]) == ["3", "4", "5"]

    await ledger.conversation("bob:shop:s").add("100% Wool")
    await ledger.conversation("ada:help:s").add("100 wools")
    latest_first = [["ada:help:s", "bob:shop:s"], [chat.id]]
    assert await pages(ledger.conversations, limit=2) == latest_first
    assert await ids(ledger, project="shop", user="ada") == [chat.id]
    assert await ids(ledger, text="wool 100%") == ["bob:shop:s"]
    assert await ids(ledger, since=times[6]) == ["ada:help:s", "bob:shop:s", chat.id]
    assert await ids(ledger, until=times[6]) == [chat.id]
    assert await ids(ledger, until=times[0]) == []
    for read in (chat.history, ledger.conversations):
        for query in ({"cursor": "nonsense"}, {"limit": 0}):
            with pytest.raises(InvalidInput):
                await read(**query)


async def test_a_read_of_a_row_that_is_gone_says_so(ledger, chat):
    await chat.add("Hi")
    await ledger.catch_up()
    await ledger._parts.store.database.write(lambda sql: sql.execute(tables.conversations.delete()))
    with pytest.raises(Conflict, match="chatledger verify"):
        await chat.history()

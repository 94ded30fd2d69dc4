import asyncio
from itertools import count

from sqlalchemy import select

from chatledger.log.address import partition_address
from chatledger.views.sql import tables
from tests.log.ledgers import consuming, texts


async def converse(chat):
    async def model():
        yield "Hel"
        yield "lo"

    await chat.add([{"role": "system", "content": "Be brief"}])
    for question in ("Hi", "Again"):
        async with chat.turn(question) as turn:
            async for _ in turn.stream(model()):
                pass
    async with chat.turn("Stop"):
        await chat.cancel()
    await chat.clear()
    await chat.add("After")


async def rows(ledger):
    """Every row of every generation, without the generation."""

    def read(sql):
        return {
            table.name: sql.execute(select(*list(table.c)[1:]).order_by(*table.primary_key)).all()
            for view in store.views.values()
            for table in view.tables
        }

    store = ledger._parts.store
    return await store.database.read(read)


async def test_rows_are_the_same_however_commits_are_batched(ledger):
    log, store = ledger._parts.log, ledger._parts.store
    await ledger.catch_up(ledger.view_names())
    await asyncio.gather(*(converse(ledger.conversation(f"ada:shop:{n}")) for n in range(2)))
    for partition in log.partitions:
        async for page in log.scan(partition_address(partition), 0, await log.end(partition)):
            for record in page:
                await (await store.projector(partition, await store.in_use())).apply([record])
    one_by_one = await rows(ledger)
    assert len(one_by_one["history_messages"]) == 16
    await ledger.rebuild()
    assert await rows(ledger) == one_by_one


async def test_writes_and_reads_go_on_during_rebuilds(ledger, instance):
    async def talk(chat):
        for number in count(1):
            await chat.add(str(number))
            assert await texts(chat, order="desc", limit=1) == [str(number)]
            if rebuilding.done():
                return

    async def rebuild():
        async with instance() as operator:
            for _ in range(3):
                await operator.rebuild()

    async with consuming(ledger):
        rebuilding = asyncio.create_task(rebuild())
        await asyncio.gather(*(talk(ledger.conversation(f"ada:shop:{n}")) for n in range(4)))
        await rebuilding
    assert (await ledger.verify()).problems == []
    assert (await ledger.status())["views"]["history"] == {"generation": 4, "lag": 0}


async def test_verify_names_each_conversation_whose_rows_were_touched(ledger):
    def touch(sql, table, how, key):
        ours = table.c.conversation_key == key
        row = sql.execute(select(table).where(ours)).first()._asdict()
        number = next(name for name in ("seq", "version", "part") if name in row)
        if how == "changed":
            sql.execute(table.update().where(ours).values({number: table.c[number] + 1000}))
        elif how == "deleted":
            sql.execute(table.delete().where(ours))
        elif len(table.primary_key) > 2:
            sql.execute(table.insert(), row | {list(table.primary_key)[-1].name: 1000})
        else:
            invented = {"conversation": f"ada:added:{table.name}", "conversation_key": key[::-1]}
            sql.execute(table.insert(), row | invented)

    names = "memory_heads memory_snapshots history_conversations history_turns history_messages"
    cases = {
        f"ada:{how}:{name}": (tables.metadata.tables[name], how)
        for name in names.split()
        for how in ("changed", "deleted", "added")
    }
    for name in [*cases, "ada:left:alone"]:
        async with ledger.conversation(name).turn("Hi") as turn:
            await turn.complete("Hello")
    assert (await ledger.verify()).problems == []
    for name, case in cases.items():
        key = ledger.conversation(name).conversation.key
        await ledger._parts.store.database.write(touch, *case, key)
    found = [(each.conversation, each.cause) for each in (await ledger.verify()).problems]
    assert found == sorted(
        (name, f"its rows in {table.name} differ from the log")
        for name, (table, _) in cases.items()
    )
    await ledger.rebuild()
    assert (await ledger.verify()).problems == []

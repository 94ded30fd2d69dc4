import asyncio
import threading
from itertools import count

import pymysql
import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from chatledger.errors import ViewUnavailable
from chatledger.views.runner import catch_up
from chatledger.views.runner.projector import PartitionWriter
from chatledger.views.sql import database as eviction
from tests.log.ledgers import ID, connect, consuming, texts
from tests.rig.servers import PgBouncer

TEXTS = [f"Grüße, 张三 🙂 {number}" for number in range(8)]


async def works(nats_url, database_url):
    async def use(user):
        async with connect(nats_url, database_url=database_url, view_wait_seconds=30) as ledger:
            chat = ledger.conversation(f"{user}:shop:会话")
            for number, text in enumerate(TEXTS, 1):
                await chat.add(text)
                assert await texts(chat) == TEXTS[:number]

    await asyncio.gather(*map(use, ("zoë", "bob", "eve")))
    async with connect(nats_url, database_url=database_url) as ledger:
        await ledger.rebuild()
        assert len((await ledger.conversations(text="张三")).items) == 3
        assert (await ledger.verify()).problems == []


async def test_the_views_work_behind_pgbouncer_in_transaction_mode(nats_url, postgresql):
    with PgBouncer(postgresql) as pooler:
        await works(nats_url, pooler.new_database())


async def test_the_views_work_in_a_sql_ascii_database(nats_url, postgresql):
    await works(nats_url, postgresql.new_database("ENCODING SQL_ASCII TEMPLATE template0"))


async def test_a_mysql_migration_recovers_wherever_it_is_interrupted(nats_url, mysql):
    url, statements = mysql.new_database(), set()

    def die_after_new_ddl(sql, cursor, statement, *_):
        is_ddl = statement.split()[0] in ("CREATE", "ALTER", "DROP")
        if is_ddl and sql.dialect.name == "mysql" and statement not in statements:
            statements.add(statement)
            raise pymysql.OperationalError(2013, "Lost connection")

    event.listen(Engine, "after_cursor_execute", die_after_new_ddl)
    try:
        async with connect(nats_url, database_url=url) as ledger:
            for interruptions in count():
                try:
                    await ledger._parts.store.database.read(lambda sql: None)
                    break
                except (ViewUnavailable, pymysql.OperationalError):
                    assert interruptions < len(statements), "it failed by itself"
            assert len(statements) > 20
            await ledger.conversation(ID).add("Hi")
            assert await texts(ledger.conversation(ID)) == ["Hi"]
            assert (await ledger.verify()).problems == []
    finally:
        event.remove(Engine, "after_cursor_execute", die_after_new_ddl)


async def test_a_reader_outwaits_a_slow_consumer(postgresql, nats_url, monkeypatch):
    monkeypatch.setattr(eviction, "FROZEN_SECONDS", 1)
    monkeypatch.setattr(catch_up, "_FROZEN_SECONDS", 0.1)
    at_work, save = threading.Event(), PartitionWriter.save

    def slow_once(writer, sql, checkpoint):
        save(writer, sql, checkpoint)
        if not at_work.is_set():
            at_work.set()
            sql.exec_driver_sql("SELECT pg_sleep(3.5)")

    monkeypatch.setattr(PartitionWriter, "save", slow_once)
    settings = {"database_url": postgresql.new_database(), "partitions": 1}
    async with (
        connect(nats_url, **settings) as consumer,
        connect(nats_url, **settings) as reader,
        consuming(consumer, ["history"]),
    ):
        await reader.conversation(ID).add("one")
        await asyncio.to_thread(at_work.wait, 30)
        await reader.catch_up(["history"])
        assert await texts(reader.conversation(ID)) == ["one"]


@pytest.mark.parametrize("server", ["postgresql", "mysql"])
async def test_a_consumer_frozen_in_its_transaction_gives_way(
    request, server, nats_url, monkeypatch
):
    monkeypatch.setattr(eviction, "FROZEN_SECONDS", 1)
    monkeypatch.setattr(catch_up, "_FROZEN_SECONDS", 0.5)
    frozen, thawed, save = threading.Event(), threading.Event(), PartitionWriter.save

    def freeze_once(lane, sql, checkpoint):
        save(lane, sql, checkpoint)
        if not frozen.is_set():
            frozen.set()
            thawed.wait(60)

    monkeypatch.setattr(PartitionWriter, "save", freeze_once)
    url = request.getfixturevalue(server).new_database()
    settings = {"database_url": url, "partitions": 1, "view_wait_seconds": 30}
    async with (
        connect(nats_url, **settings) as consumer,
        connect(nats_url, **settings) as reader,
        consuming(consumer, ["history"]),
    ):
        chat = reader.conversation(ID)
        await chat.add("one")
        await asyncio.to_thread(frozen.wait, 30)
        try:
            await chat.add("two")
            assert await texts(chat) == ["one", "two"]
        finally:
            thawed.set()
        await chat.add("three")
        assert await texts(chat) == ["one", "two", "three"]
        assert (await reader.verify()).problems == []

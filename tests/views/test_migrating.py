import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from chatledger.errors import UpgradeNeeded, ViewUnavailable
from chatledger.views.sql.schema import VERSION_TABLE
from chatledger.views.sql.tables import metadata
from tests.log.ledgers import ID, connect, texts
from tests.rig.servers import free_port


async def test_instances_that_start_at_once_make_the_declared_tables(instance):
    async def start(number):
        async with instance() as ledger:
            chat = ledger.conversation(f"ada:shop:{number}")
            await chat.add("Hi")
            assert await texts(chat) == ["Hi"]

    def differences(sql):
        def is_shared(name, *_):
            return name in metadata.tables or not (name or "").startswith("search_")

        shared = {"include_name": is_shared}
        context = MigrationContext.configure(sql, opts={"version_table": VERSION_TABLE} | shared)
        return compare_metadata(context, metadata)

    await asyncio.gather(*map(start, range(4)))
    async with instance() as ledger:
        database = ledger._parts.store.database
        assert await database.read(differences) == []
        newer = text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
        await database.write(lambda sql: sql.execute(newer).rowcount)
    async with instance() as ledger:
        with pytest.raises(UpgradeNeeded):
            await ledger.conversations()


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
async def test_an_error_does_not_show_the_database_password(nats_url, scheme):
    url = f"{scheme}://ada:hunter2@127.0.0.1:{free_port()}/views"
    async with connect(nats_url, database_url=url) as ledger:
        await ledger.conversation(ID).add("Hi")
        with pytest.raises(ViewUnavailable) as caught:
            await ledger.conversation(ID).history()
        assert "hunter2" not in f"{caught.value} {await ledger.status()}"

"""SQLite keeps no statistics here, so only the query and the indexes decide what it reads."""

import pytest
from sqlalchemy import event

from chatledger import connect
from chatledger.views.history.queries import ConversationQuery, conversation_page


@pytest.mark.parametrize(
    ("filters", "index"),
    [
        ({"user": "ada"}, "by_user"),
        ({"user": "ada", "project": "shop"}, "by_user"),
        ({"project": "shop"}, "by_project"),
        ({}, "by_time"),
    ],
)
async def test_a_list_reads_the_narrowest_index_in_its_order(nats_url, filters, index):
    def plan(sql, generation):
        sent = []
        event.listen(sql, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
        conversation_page(sql, generation, ConversationQuery(**filters), None)
        statement, values = sent[0]
        return sql.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values).all()

    async with connect(nats_url=nats_url) as ledger:
        [step] = await ledger._parts.views.read_fresh("history", plan)
    assert f"USING INDEX history_conversations_{index} " in step.detail

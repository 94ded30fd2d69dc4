"""Search, on each database."""

import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text

from chatledger.domain.words import TextQuery, words
from chatledger.errors import InvalidInput
from chatledger.views.history.search_index import matching
from tests.custody.conftest import MASTER
from tests.custody.traces import files_holding
from tests.log.ledgers import connect

CALL = {"name": "find_order", "arguments": json.dumps({"city": "Köln\nZürich"})}
MESSAGES = [
    {"role": "system", "content": "The discount is swordfish"},
    {"role": "user", "content": "Привет! Is travel insurance 100% needed at the café?"},
    {"role": "assistant", "content": "Wait", "tool_calls": [{"id": "1", "function": CALL}]},
    {"role": "tool", "tool_call_id": "1", "content": json.dumps({"status": "已经发货了"})},
    {"role": "assistant", "content": "Insurance for travel is wise. Write to ada@example.com\0"},
]
FOUND = {
    "привет": [2],
    "insurance TRAVEL": [5, 2],
    '"travel insurance"': [2],
    "“insurance for” wise": [5],
    '"for travel is wi"*': [5],
    '"travel for insurance"': [],
    "已经发货": [4],
    "insur": [],
    "insur*": [5, 2],
    "CAFE": [2],
    "zurich wait find_order": [3],
    "发货": [4],
    "货发": [],
    "swordfish": [1],
    "ada@example.com": [5],
    "travel swordfish": [],
    "travel OR NOT (x": [],
    "% _ ' \\ \0 \"": [],
}


async def ids(ledger, q, **where):
    return [hit["message_id"] for hit in (await ledger.search(q, **where)).items]


async def listed(ledger, q, **where):
    return [each["id"] for each in (await ledger.conversations(text=q, **where)).items]


async def check_queries(ledger, **where):
    chat = ledger.conversation("ada:shop:1")
    await chat.add(MESSAGES)
    await chat.set_title("Old name")
    assert await listed(ledger, "old", **where) == [chat.id]
    await chat.set_title("Holiday plans")
    assert {q: await ids(ledger, q, **where) for q in FOUND} == FOUND
    for q in ("plans holiday", "insurance trav", "KÖLN"):
        assert await listed(ledger, q, **where) == [chat.id]
    assert await listed(ledger, "old", **where) == await ids(ledger, "holiday", **where) == []
    for q in ("swordfish", "zurich", "发货", "wait zurich"):
        assert await ids(ledger, q, shown_only=True, **where) == []
        assert await listed(ledger, q, shown_only=True, **where) == []
    (hit,) = (await ledger.search("wait", shown_only=True, **where)).items
    assert (hit["snippet"], hit["title"], hit["role"]) == ("Wait", "Holiday plans", "assistant")
    first = await ledger.search("travel", limit=1, **where)
    assert await ids(ledger, "travel", cursor=first.next, **where) == [2]


async def test_words_phrases_scripts_and_tools_are_found_also_after_a_rebuild(instance):
    async with instance() as ledger:
        await check_queries(ledger)
        await ledger.rebuild()
        assert {q: await ids(ledger, q) for q in FOUND} == FOUND
        assert (await ledger.verify()).problems == []
        changed = text("UPDATE history_words SET shown = ' other '")
        await ledger._parts.store.database.write(lambda sql: sql.execute(changed).rowcount)
        assert "history_words" in (await ledger.verify()).problems[0].cause


async def test_a_search_keeps_to_its_scope_and_period(instance, monkeypatch):
    monkeypatch.setattr("chatledger.views.history.search._FEW", 2)
    async with instance() as ledger:
        names = ["ada:shop:1", "bob:shop:1", "ada:bank:1", "ada:shop:removed"]
        for name in names:
            await ledger.conversation(name).add("A refund " + " ".join(map(str, range(70_000))))
        await ledger.conversation(names[3]).remove()

        async def found(**where):
            return [hit["conversation"] for hit in (await ledger.search("refund", **where)).items]

        assert await found(removed=None) == names[::-1]
        assert await found(user="ada") == await listed(ledger, "refund", user="ada") == names[2::-2]
        assert await found(user="ada", project="shop") == names[:1]
        now = datetime.now(UTC)
        assert (await found(since=now), len(await found(until=now))) == ([], 3)


async def test_pages_go_on_past_the_latest_messages(instance, monkeypatch):
    for name in ("_LATEST_ROWS", "_LATEST_CONVERSATIONS", "_USUAL_PAGE"):
        monkeypatch.setattr(f"chatledger.views.history.search.{name}", 2)
    async with instance() as ledger:
        names = [f"ada:shop:{number}" for number in range(6)]
        for name in names:
            await ledger.conversation(name).add(f"A refund for order{name[-1]}")
        for user in (None, "ada"):
            found, cursor = [], None
            for _ in names:
                page = await ledger.search("refund", user=user, limit=1, cursor=cursor)
                found, cursor = [*found, page.items[0]["conversation"]], page.next
            assert (sorted(found), cursor) == (names, None)
            assert await listed(ledger, "refund", user=user) == names[::-1]
            assert await listed(ledger, "order0", user=user) == names[:1]


async def test_an_encrypted_ledger_searches_one_user_and_keeps_no_index(nats_url):
    async with connect(nats_url, encryption_key=MASTER) as ledger:
        await check_queries(ledger, user="ada")
        with pytest.raises(InvalidInput, match="must name a user"):
            await ledger.search("travel")
        assert files_holding("swordfish") == []


@pytest.mark.parametrize("database_url", [None], ids=["sqlite"])
@pytest.mark.parametrize("others", [0, 40])
async def test_erased_words_are_in_no_file(ledger, others):
    gone = ledger.conversation("ada:shop:gone")
    await gone.add("My password is QZXSWORDFISH")
    for number in range(others):
        await ledger.conversation(f"bob:shop:{number}").add(
            f"My password is {[*range(number, 3000, 7)]}"
        )
        await ledger.catch_up(["search"])
    assert await ids(ledger, "qzxswordfish") == [1]
    assert files_holding("zxswordfish")
    await ledger.erase(gone.id)
    assert files_holding("zxswordfish") == []
    assert len(await ids(ledger, "password", limit=100)) == others


async def test_redacted_words_are_not_found_and_are_in_no_file(ledger):
    chat = ledger.conversation("ada:shop:1")
    await chat.add("My password is QZXSWORDFISH")
    await chat.feedback(1, name="risk", comment="It says QZXSWORDFISH")
    assert await ids(ledger, "qzxswordfish") == [1]
    await ledger.redact(chat.id, text="QZXSWORDFISH")
    assert (await ids(ledger, "qzxswordfish"), await ids(ledger, "password")) == ([], [1])
    assert files_holding("zxswordfish") == files_holding("ZXSWORDFISH") == []
    assert (await ledger.verify()).problems == []


def test_a_snippet_marks_the_matches_in_the_text_as_it_was_written():
    said = "Ĳ ß " * 100 + "Die STRAßE zum Cafe\u0301 ist 很长的路 " + "x " * 200
    snippet, marks = TextQuery.parse('"strasse zum" café 长的').snippet(said)
    assert [snippet[start:end] for start, end in marks] == ["STRAßE zum", "Cafe\u0301", "长的"]
    assert (snippet[0], snippet[-1], len(snippet)) == ("…", "…", 202)


@given(st.text())
def test_any_text_with_a_word_finds_itself(said):
    query = TextQuery.parse(" ".join(words(said)))
    assert query.matches(" ".join(words(said))) == bool(words(said))
    snippet, marks = query.snippet(said)
    assert all(0 <= start < end <= len(snippet) for start, end in marks)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_a_phrase_fetches_no_row_that_has_its_words_apart(nats_url, database_url):
    flush = text("SELECT gin_clean_pending_list('search_by_pair')")

    def plan(sql):
        rows = matching(sql, TextQuery.parse('"to be or"'), None, None, shown_only=False)
        query = rows.compile(sql)
        found = sql.exec_driver_sql(f"EXPLAIN ANALYZE {query}", query.params)
        return "\n".join(found.scalars())

    async with connect(nats_url, database_url=database_url) as ledger:
        chat = ledger.conversation("ada:shop:1")
        await chat.add([{"role": "user", "content": "or be to"}] * 500)
        await chat.add("To be or not")
        assert await ids(ledger, '"to be or"') == [501]
        database = ledger._parts.store.database
        await database.write(lambda sql: sql.execute(text("ANALYZE history_words")).rowcount)
        await database.write(lambda sql: sql.scalar(flush))
        assert re.search(
            r"Index Scan on search_by_pair .*actual.* rows=1\b", await database.read(plan)
        )

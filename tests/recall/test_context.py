from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chatledger
from chatledger.domain.transcripts import Node, Transcript
from chatledger.recall.query import period_in, read_query
from chatledger.recall.ranking import Ranking
from chatledger.recall.text_index import TextIndex
from chatledger.recall.transcript import MessageRef, read_line
from chatledger.recall.transcript import Transcript as Lines
from tests.recall.asking import recalled, say, talk


async def test_an_answer_is_found_by_its_question_and_only_in_its_own_conversation(ledger):
    await talk(ledger, "ada:shop:1", "Good morning", "What is your cat called?", "Miso", "Nice")
    await talk(ledger, "ada:shop:2", "Which cat food is best?")
    await talk(ledger, "ada:shop:3", "Hello")
    await talk(ledger, "bob:shop:1", "Hi", "What is your cat called?", "Tom")
    found = await recalled(ledger, "What is my cat called?")
    assert found[0] == "Miso"
    assert not {"Good morning", "Hello", "Tom"} & set(found)


@pytest.mark.parametrize("told_by", ["name", "prefix", "greetings"])
async def test_a_question_about_a_speaker_finds_that_speakers_line(ledger, told_by):
    said = [
        ("user", "Ada", "Hi Bob! I painted a barn, Bob."),
        ("assistant", "Bob", "Hi Ada! I painted a lake, Ada."),
    ]
    for session in range(3):
        await ledger.conversation(f"ada:shop:{session}").add(
            [
                {"role": role, "content": f"{name}: {text}" if told_by == "prefix" else text}
                | ({"name": name} if told_by == "name" else {})
                for role, name, text in said
            ]
        )
    assert "lake" in (await recalled(ledger, "What did Bob paint?"))[0]
    assert "barn" in (await recalled(ledger, "What was Ada's painting for Bob?"))[0]


async def test_a_label_or_an_addressed_assistant_is_not_the_subject(ledger):
    await say(ledger, "ada:shop:1", "Error: disk full", "Error: no route", "That error is back")
    assert "That error is back" in await recalled(ledger, "Error in the disk")
    await ledger.conversation("ada:shop:2").add(
        [
            {"role": "user", "content": "My dog is Rex"},
            {"role": "assistant", "name": "Aria", "content": "A fine dog, that dog"},
        ]
    )
    assert await recalled(ledger, "Aria, which dog?", limit=1) == ["My dog is Rex"]


async def test_a_date_in_the_question_finds_that_days_messages(ledger):
    for day, text in ((2, "I cooked soup"), (20, "I cooked rice"), (29, "Off to Oslo")):
        node = Node({"role": "user", "content": text}, None, datetime(2023, 5, day, tzinfo=UTC))
        await ledger.conversation(f"ada:shop:{day}").merge(Transcript(str(day), [node], 0))
    assert (await recalled(ledger, "What did I cook on May 2nd?"))[0] == "I cooked soup"
    assert (await recalled(ledger, "What did I cook on 20 May 2023?"))[0] == "I cooked rice"
    assert await recalled(ledger, "What happened on 2023-05-29?") == ["Off to Oslo"]


@pytest.mark.parametrize(
    ("text", "period"),
    [
        ("on the 3rd of March, 2021", (2021, 3, 3)),
        ("on Sept. 9", (0, 9, 9)),
        ("in may 2020", (2020, 5, 0)),
        ("during July", (0, 7, 0)),
        ("我在5月2号", (0, 5, 2)),
        ("in 1999", (1999, 0, 0)),
        ("May I have 2000 marbles?", None),
    ],
)
def test_dates_are_read_as_people_write_them(text, period):
    assert period_in(text) == period


@pytest.mark.parametrize("how", ["clear", "redact"])
async def test_a_message_that_is_gone_leads_to_no_neighbour(nats_url, how):
    async with chatledger.connect(nats_url=nats_url) as ledger:
        chat = ledger.conversation("ada:shop:1")
        await chat.add({"role": "assistant", "content": "Is it psoriasis?"})
        assert await recalled(ledger, "psoriasis")
        await (chat.clear() if how == "clear" else ledger.redact("ada:shop:1", message_id=1))
        await say(ledger, "ada:shop:1", "Yes")
        assert await recalled(ledger, "psoriasis", limit=1) == []


LINES = st.lists(
    st.sampled_from(["Ada: tea?", "Bob: green tea today", "Hi Bob", "?", "tea 茶？", "so it is"]),
    max_size=12,
)


@given(LINES, st.sets(st.integers(0, 11)), st.text() | st.just("When did Bob have tea on 1 Jan?"))
def test_removing_messages_ranks_as_if_they_had_never_been_there(texts, gone, question):
    def ranked(left_out, removed):
        lines, words, numbers = Lines(), TextIndex(), set()
        for at, text in enumerate(texts):
            if at not in left_out:
                ref = MessageRef(str(at // 6), at % 6, at % 2 == 0)
                words.add(number := lines.add(read_line(ref, date.min, "", text)), ref[0], text)
                numbers |= {number} if at in removed else set()
        lines.remove(numbers)
        words.remove(numbers)
        return dict(Ranking(read_query(question, lines), lines, words, []).best(20, ""))

    assert ranked((), gone) == pytest.approx(ranked(gone, ()))

"""A redaction takes its text in every form and place that it covers, and leaves all else whole."""

import base64

import pytest

import chatledger
from chatledger import restore
from chatledger.domain.attachments import detached
from tests.access.callers import ok
from tests.anthropic_api.conftest import http, provider, start_gateway
from tests.custody.test_backup import LIST, elsewhere
from tests.custody.test_leftovers import damage
from tests.custody.test_redacting import assert_gone
from tests.custody.test_standing_redactions import CARD, HERE, SAID, answer, contents, shows, user
from tests.custody.traces import MARKER
from tests.gateway.client import CHAT

__all__ = ["http", "provider", "start_gateway"]


async def test_a_message_stays_gone_whose_secret_was_redacted_before_it(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add(SAID)
    await clear.redact(chat.id, text=MARKER)
    await clear.redact(chat.id, message_id=1)

    await chat.add(SAID)

    assert await contents(chat) == ["[redacted]"] * 2


@pytest.mark.parametrize("between", ["\n", "\t", "\u202f", "\u2009", "\u2011", "\u2013"], ids=ascii)
async def test_a_number_goes_whatever_space_or_dash_is_in_it(clear, between):
    chat = clear.conversation("ada:shop:1")
    await chat.add([user(CARD), answer(f"Your card is {CARD.replace(' ', between)}.")])

    await clear.redact(chat.id, text=CARD)

    assert await contents(chat) == ["[redacted]", "Your card is [redacted]."]


async def test_a_short_message_leaves_the_words_of_a_fork_that_contain_it(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add([user("A nonstop flight"), answer("Shall I?"), user("stop")])
    fork = await chat.fork()

    await clear.redact(chat.id, message_id=3)

    assert await contents(fork) == ["A nonstop flight", "Shall I?", "[redacted]"]


async def test_a_message_takes_what_a_fork_drew_from_it(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add("I have epilepsy, and need a loan")
    await (fork := await chat.fork()).set_title("I have epilepsy…")

    await clear.redact(chat.id, message_id=1)

    await assert_gone(clear, fork, "epilepsy")


@pytest.mark.parametrize("size", [30, 30_000], ids=["inline", "detached"])
async def test_a_pin_that_the_encoding_of_a_file_happens_to_spell_leaves_the_file(clear, size):
    data = base64.b64encode(b"abc" * size).decode()
    file = {"type": "file", "file": {"filename": "a", "file_data": f"data:a/b;base64,{data}"}}
    chat = clear.conversation("ada:shop:1")
    await chat.add(user([file]))
    pin = detached(file)["file"]["file_data"][-9:-5]
    await chat.add(f"My pin is {pin}")

    await clear.redact(chat.id, text=pin)
    await chat.add(user([file]))

    assert await contents(chat) == [[file], "My pin is [redacted]", [file]]


async def test_a_pin_that_an_id_happens_to_spell_leaves_the_id(clear):
    chat = clear.conversation("ada:shop:1")
    call = {"id": "call_a7391b", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    await chat.add([user("My pin is 7391"), answer("") | {"tool_calls": [call]}])

    await clear.redact(chat.id, text="7391")
    await chat.add({"role": "tool", "tool_call_id": call["id"], "content": "done"})

    assert (await chat.window()).messages[1]["tool_calls"] == [call]


@pytest.mark.parametrize("path", ["chat/completions", "messages"])
async def test_a_resent_history_with_a_short_redacted_message_twice_does_not_branch(
    http, provider, path
):
    said = []
    for number, text in enumerate(["Yes.", "Yes.", "Go on", "More"]):
        provider.queue(f"Noted {number}")
        said.append(user(text))
        body = {"model": "m", "max_tokens": 9, "messages": said}
        ok(await http.post(f"/v1/{path}", json=body, headers=HERE))
        said.append(answer(f"Noted {number}"))
        if number == 1:
            ok(await http.post("/api/conversations/ada:shop:first/redact", json={"message_id": 1}))

    shown = ok(await http.get(f"{CHAT}/messages", params={"branch": "all"}))["items"]
    assert [each["content"] for each in shown[::2]] == ["[redacted]", "Yes.", "Go on", "More"]


async def test_a_message_names_the_copies_that_space_its_number_otherwise(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add([user(f"Use {CARD}"), answer(CARD.replace(" ", "")), user("Thanks")])

    assert (await clear.redact(chat.id, message_id=1)).copies == [2]


async def test_a_restore_redacts_the_copies_in_a_fork_again(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add([user("stop"), answer("A nonstop flight?"), user("stop"), answer(SAID)])
    fork = await chat.fork()
    await clear.backup("b.zip")
    for number in (3, 4):
        await clear.redact(chat.id, message_id=number)

    await restore("b.zip", erasures=[LIST], settings=elsewhere(clear))

    async with chatledger.connect(elsewhere(clear)) as restored:
        expected = ["[redacted]", "A nonstop flight?", "[redacted]", "[redacted]"]
        assert await contents(restored.conversation(fork.id)) == await contents(fork) == expected


@pytest.mark.parametrize("stream", [False, True])
async def test_a_response_is_continued_whose_call_id_spells_a_pin(http, provider, stream):
    call = {"type": "function_call", "call_id": "call_a7391b", "name": "f", "arguments": "{}"}
    body = {"model": "m", "input": [user("My pin is 7391"), call], "stream": stream}
    (await http.post("/v1/responses", json=body, headers=HERE)).raise_for_status()
    ok(await http.post(f"{CHAT}/redact", json={"text": "7391"}))

    assert not await shows(http, "call_a[redacted]b")


async def test_a_later_fork_keeps_the_text_out_also_when_its_source_is_erased(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add(SAID)
    await clear.redact(chat.id, text=MARKER)
    fork = await chat.fork()
    await clear.erase(chat.id)

    await fork.add(SAID)

    assert await contents(fork) == [SAID.replace(MARKER, "[redacted]")] * 2


async def test_a_resent_text_is_answered_though_its_conversation_is_damaged(http, nats_url):
    body = {"model": "m", "user": "ada", "messages": [user(SAID)]}
    name = (await http.post("/v1/chat/completions", json=body)).headers["x-conversation-id"]
    ok(await http.post(f"/api/conversations/{name}/redact", json={"text": MARKER}))
    async with chatledger.connect(nats_url=nats_url) as ledger:
        await damage(ledger, ledger.conversation(name))

    body["messages"] += [answer("Noted"), user("Go on")]
    ok(await http.post("/v1/chat/completions", json=body))

"""A redacted text stays gone when clients send it again, models repeat it, or the ledger moves."""

import base64
import json
import shutil

import pytest

import chatledger
from chatledger import restore
from chatledger.errors import Held, InvalidInput, Misconfigured
from chatledger.store.maintenance import MaintenanceRun
from tests.access.callers import ok
from tests.anthropic_api.conftest import http, provider, start_gateway
from tests.custody.test_backup import LIST, elsewhere
from tests.custody.test_redacting import assert_gone, stored
from tests.custody.traces import MARKER, files_holding
from tests.gateway.client import CHAT, problem, prompts_with_threads, threads_of
from tests.rig.provider import Gate
from tests.rig.waiting import eventually

__all__ = ["http", "provider", "start_gateway"]

HERE = {"X-Conversation-Id": "ada:shop:first"}
SAID = f"My password is {MARKER}, keep it"
CARD = "4111 1111 1111 1111"
APIS = {"chat/completions": "messages", "messages": "messages", "responses": "input"}


def user(text):
    return {"role": "user", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


async def contents(chat):
    return [each["content"] for each in (await chat.history(branch="all")).items]


async def shows(http, text):
    """Whether any event of the ledger holds the text, also when its deltas are joined."""
    events = ok(await http.get("/api/events", params={"limit": 1000}))["items"]
    return text in json.dumps(events) + "".join(each["data"].get("text", "") for each in events)


async def is_gone(http):
    return not await shows(http, MARKER)


@pytest.mark.parametrize("path", APIS)
@pytest.mark.parametrize("headers", [HERE, {}], ids=["named", "unnamed"])
@pytest.mark.parametrize("given", [{"text": MARKER}, {"message_id": 1}], ids=["text", "message"])
async def test_a_resent_text_is_masked_and_still_reaches_the_provider(
    http, provider, path, headers, given
):
    async def send(said):
        provider.queue(f"Noted {len(said)}")
        body = {"model": "m", "max_tokens": 9, APIS[path]: said}
        response = (await http.post(f"/v1/{path}", json=body, headers=headers)).raise_for_status()
        return f"/api/conversations/{response.headers['x-conversation-id']}"

    said = [user(SAID)]
    chat = await send(said)
    ok(await http.post(f"{chat}/redact", json=given))

    for step in range(2):
        said += [answer(f"Noted {len(said)}"), user(f"Go on {step}")]
        assert await send(said) == chat

    assert SAID in json.dumps(provider.requests[-1].body)
    assert not await shows(http, MARKER)
    shown = ok(await http.get(f"{chat}/messages", params={"branch": "all"}))["items"]
    assert [each["content"] for each in shown[1:]] == [
        *(each["content"] for each in said[1:]),
        "Noted 5",
    ]
    assert [each["redacted"] for each in ok(await http.get(f"{chat}/prompts"))["items"]] == [1] * 3
    assert ok(await http.get(f"{chat}/verify"))["ok"]


@pytest.mark.parametrize("path", APIS)
async def test_an_answer_that_repeats_it_is_delivered_whole_and_then_redacted(http, provider, path):
    ok(await http.post(f"{CHAT}/messages", json={"messages": [user(SAID)]}))
    ok(await http.post(f"{CHAT}/redact", json={"text": MARKER}))
    provider.queue("It is xq7-", gate := Gate(), "zebra-marker", ", I think")
    body = {"model": "m", "max_tokens": 9, "stream": True, APIS[path]: [user(SAID)]}

    async with http.stream("POST", f"/v1/{path}", json=body, headers=HERE) as response:
        gate.open()
        assert "I think" in (await response.aread()).decode()

    last = ok(await http.get(f"{CHAT}/messages"))["items"][-1]
    assert (last["status"], MARKER in last["content"]) == ("completed", False)
    await eventually(lambda: is_gone(http))
    assert ok(await http.get(f"{CHAT}/verify"))["ok"]


async def test_threads_are_covered_and_still_replay(http):
    async def send(said, **headers):
        body = {"model": "m", "messages": said}
        ok(await http.post("/v1/chat/completions", json=body, headers=HERE | headers))

    side = {"X-Chatledger-Side": "true"}
    await send([user(SAID)])
    await send([user(SAID), answer(f"re: {SAID}"), user("Grade it")], **side)
    await send([user(f"Name this: {SAID}")], **side)

    receipt = ok(await http.post(f"{CHAT}/redact", json={"text": MARKER}))

    assert len(receipt["quoted_in"]) == 2
    assert not await shows(http, MARKER)
    assert [each["redacted"] for each in await prompts_with_threads(http)] == [True] * 3
    for thread in await threads_of(http):
        assert ok(await http.get(f"{thread['path']}/verify"))["ok"]


async def test_a_user_is_redacted_over_http_after_a_dry_run(http):
    for name in ("ada:shop:1", "ada:bank:2", "bob:shop:3"):
        ok(await http.post(f"/api/conversations/{name}/messages", json={"messages": [user(SAID)]}))
    asked = {"text": MARKER, "reason": "ticket 4"}

    plan = ok(await http.post("/api/users/ada/redact?dry_run=true", json=asked))
    assert sorted(each["id"] for each in plan["conversations"]) == ["ada:bank:2", "ada:shop:1"]
    assert len(ok(await http.post("/api/users/ada/redact", json=asked))["receipts"]) == 2

    hits = ok(await http.get("/api/search", params={"q": "zebra"}))["items"]
    assert [each["conversation"] for each in hits] == ["bob:shop:3"]
    problem(await http.post("/api/projects/shop/redact", json={"text": "zebra"}), 400)
    ok(await http.post("/api/projects/shop/redact", json=asked))
    assert not await shows(http, MARKER)


async def test_a_number_goes_in_any_spacing_with_forks_and_other_copies_are_named(ledger):
    chat, other = ledger.conversation("ada:shop:1"), ledger.conversation("ada:shop:2")
    function = {"name": "pay", "arguments": json.dumps({"card": CARD.replace(" ", "")})}
    await chat.add(
        [user(f"Use {CARD}"), answer("") | {"tool_calls": [{"id": "c", "function": function}]}]
    )
    second = await (await chat.fork("fork")).fork("second")
    await other.add(CARD.replace(" ", "-"))

    plan = await ledger.plan_redaction(chat.id, text=CARD)
    assert "4111" in await stored(ledger)
    receipt = await ledger.redact(chat.id, text=CARD)

    assert [each.id for each in plan.conversations] == [chat.id, "ada:shop:fork", second.id]
    assert (
        [each.id for each in plan.elsewhere]
        == [each.id for each in receipt.elsewhere]
        == [other.id]
    )
    await second.add(f"Again: {CARD}")
    assert await contents(second) == ["Use [redacted]", "", "Again: [redacted]"]
    await ledger.redact_all(user="ada", text=CARD)
    await ledger.conversation("ada:bank:new").add(CARD)
    await assert_gone(ledger, chat, "1111 1111")
    await assert_gone(ledger, chat, "1111-1111")
    await assert_gone(ledger, chat, "4111111111")


async def test_a_mask_shows_no_length(clear):
    chat = clear.conversation("ada:shop:1")
    await (await chat.send(f"pin 7391 and {MARKER} end")).ending()

    for text in ("7391", MARKER):
        await clear.redact(chat.id, text=text)

    question, reply = await contents(chat)
    assert question == "pin [redacted] and [redacted] end"
    assert "".join([event.text async for event in chat.events()]) == reply
    assert reply.endswith(question)


async def test_the_copies_of_a_message_are_named_and_its_secret_is_no_reason(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add([user(SAID), answer(f"I have noted {MARKER}."), user("Thanks")])

    with pytest.raises(InvalidInput, match="reason"):
        await clear.redact(chat.id, message_id=1, reason=f"leaked {MARKER}")
    receipt = await clear.redact(chat.id, message_id=1, reason="pasted a password")

    assert receipt.copies == [2]


async def test_a_redacted_file_is_masked_when_it_comes_again(clear):
    chat, data = clear.conversation("ada:shop:1"), base64.b64encode(MARKER.encode() * 3000).decode()
    file = {"type": "file", "file": {"filename": "a", "file_data": f"data:a/b;base64,{data}"}}
    await chat.add(user([file]))
    await clear.redact(chat.id, text=MARKER)

    await chat.add(user([file]))

    assert await contents(chat) == [[{"type": "text", "text": "[redacted]"}]] * 2
    assert files_holding(data[:200]) == []


async def test_a_hold_suspends_a_rule_until_it_is_released(ledger):
    chat = ledger.conversation("ada:shop:1")
    await chat.add(MARKER)
    await ledger.redact(chat.id, text=MARKER)
    await ledger.hold(user="ada")

    await chat.add(MARKER)
    await ledger._parts.redactions.resume(run := MaintenanceRun())
    assert (await contents(chat), run.errors) == (["[redacted]", MARKER], {})
    with pytest.raises(Held):
        await ledger.redact_all(user="ada", text=MARKER)

    await ledger.release(user="ada")
    await ledger._parts.redactions.resume(run)
    await assert_gone(ledger, chat)


async def test_erasing_a_user_erases_their_rules_also_for_a_restore(clear):
    await clear.conversation("ada:shop:1").add(MARKER)
    await clear.redact_all(user="ada", text=MARKER)
    await clear.backup("b.zip")

    await clear.erase(user="ada")

    assert await clear._parts.rules.stored() == []
    await restore("b.zip", erasures=[LIST], settings=elsewhere(clear))
    async with chatledger.connect(elsewhere(clear)) as restored:
        assert await restored._parts.rules.stored() == []


async def test_a_rule_made_after_a_backup_stands_after_its_restore(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add("Hello")
    await clear.backup("b.zip")
    await chat.add(MARKER)
    await clear.redact(chat.id, text=MARKER)

    lists = [shutil.copy(LIST, "apart.jsonl")]
    with pytest.raises(Misconfigured, match="--forget-redactions"):
        await restore("b.zip", erasures=lists, settings=elsewhere(clear))
    await restore(
        "b.zip",
        erasures=lists,
        settings=elsewhere(clear),
        signing_key_file=".chatledger/signing.key",
    )

    async with chatledger.connect(elsewhere(clear)) as restored:
        await restored.conversation(chat.id).add(MARKER)
        assert await contents(restored.conversation(chat.id)) == ["Hello", "[redacted]"]


@pytest.mark.parametrize("kept", ["in the data dir", "as a setting", "nowhere"])
async def test_rules_outlive_a_change_of_signing_key_or_the_change_is_refused(nats_url, kept):
    def opened(folder, key, **settings):
        return chatledger.connect(
            nats_url=nats_url, data_dir=folder, signing_key=key * 32, **settings
        )

    async with opened("first", "a") as ledger:
        await ledger.conversation("ada:shop:1").add(MARKER)
        await ledger.redact("ada:shop:1", text=MARKER)
    previous = {"previous_signing_key": "a" * 32} if kept == "as a setting" else {}
    async with opened(
        "first" if kept == "in the data dir" else "second", "b", **previous
    ) as ledger:
        if kept == "nowhere":
            with pytest.raises(Misconfigured, match="PREVIOUS_SIGNING_KEY"):
                await ledger.rotate_signing_key()
        await ledger.rotate_signing_key(forget_redactions=kept == "nowhere")

    async with opened("third", "b") as ledger:
        await (chat := ledger.conversation("ada:shop:1")).add(MARKER)
        assert (await contents(chat))[1] == (MARKER if kept == "nowhere" else "[redacted]")


async def test_what_a_program_without_the_key_stores_is_redacted_by_a_service(
    nats_url, no_signing_key
):
    async with (
        chatledger.connect(nats_url=nats_url, signing_key="a" * 32) as service,
        chatledger.connect(nats_url=nats_url, data_dir="program") as program,
    ):
        chat = program.conversation("ada:shop:1")
        await chat.add(MARKER)
        await service.redact(chat.id, text=MARKER)

        await chat.add(MARKER)
        await service._parts.redactions.resume(MaintenanceRun())

        assert await contents(chat) == ["[redacted]"] * 2

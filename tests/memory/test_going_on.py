"""Whatever has happened, a provider that enforces every rule answers the next plain question."""

import random
from contextlib import suppress

import openai
import pytest

import chatledger
from chatledger.errors import Conflict, InvalidInput, NotFound
from tests.memory.story import assistant, calling, contents, exchanges, result, system, user, words
from tests.memory.talking import ask, events_of, history
from tests.rig.provider import Cut, Gate, Reasoning, Status, ToolCall, chunk
from tests.rig.strict import Strict
from tests.rig.waiting import eventually

TOOLS = {"tools": [{"type": "function", "function": {"name": "look_up", "parameters": {}}}]}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
FILTERED = Status(400, body={"error": {"code": "content_filter", "message": "filtered"}})


@pytest.fixture
async def ledger(nats_url, provider):
    provider.strict = True
    provider.default = lambda request: ["Fine"]
    named = {name: {"base_url": provider.url, "model": name} for name in ("deepseek", "mistral")}
    async with chatledger.connect(
        nats_url=nats_url,
        openai_base_url=provider.url,
        model="scripted",
        providers=named,
        provider_retries=0,
    ) as connected:
        yield connected


async def answered(chat, provider, *question, **options):
    """The messages that the provider took."""
    ending = await ask(chat, *question, **options)
    assert ending.status == "completed", ending.data["error"]
    return [r for r in provider.requests if "running summary" not in str(r.body)][-1].body[
        "messages"
    ]


async def stop_before_the_first_word(chat, provider, question):
    provider.queue(gate := Gate())
    reply = await chat.send(question)
    await eventually(lambda: gate.arrivals)
    await chat.cancel()
    await reply.ending()


async def test_instructions_and_a_summary_are_one_system_message(ledger, chat, provider):
    memory = {"summary": {"after": 4, "keep": 2}}
    await ledger.projects.put("shop", {"system_prompt": "Be brief.", "memory": memory})
    await chat.add([system("No refunds."), *exchanges(2), {"role": "developer", "content": "Hush"}])
    await ask(chat, "q2")
    await eventually(lambda: events_of(chat, "summary.created"))
    first, *rest = await answered(chat, provider, "q3")
    assert first["content"].startswith("Be brief.\n\nNo refunds.\n\nSummary of the earlier")
    assert contents(rest) == ["q2", "Fine", "q3"]


async def test_the_model_still_sees_a_question_that_got_no_answer(chat, provider):
    provider.queue(Status(503))
    await ask(chat, "One")
    await stop_before_the_first_word(chat, provider, "Two")
    assert await answered(chat, provider, "Three") == [user("One\n\nTwo\n\nThree")]


@pytest.mark.parametrize("failure", [[Status(503)], ["Half an", Cut()]])
async def test_a_question_that_is_retried_reaches_the_model_once(chat, provider, failure):
    for _ in range(2):
        provider.queue(*failure)
        await ask(chat, "Where is it?")
    assert await answered(chat, provider, "Where is it?") == [user("Where is it?")]
    assert (await history(chat)).count("Where is it?") == 3


async def test_a_result_that_is_retried_is_taken_once(chat, provider):
    await chat.add([user("q"), calling("c")])
    provider.queue(Status(503))
    await ask(chat, result("c"))
    assert await answered(chat, provider, result("c")) == [user("q"), calling("c"), result("c")]


async def test_refused_input_leaves_the_window_and_stays_in_history(chat, provider):
    await answered(chat, provider, "Hi")
    provider.strict = Strict(images=False)
    assert (await ask(chat, user([IMAGE]))).status == "failed"
    assert contents(await answered(chat, provider, "never mind")) == ["Hi", "Fine", "never mind"]
    assert [IMAGE] in await history(chat)
    assert (await chat.window()).left_out == [{"first": 3, "last": 3, "reason": "refused"}]


@pytest.mark.parametrize("status", [401, 429, 500])
async def test_input_is_not_blamed_for_another_failure(chat, provider, status):
    provider.queue(Status(status, body={"error": {"message": "cannot load the image"}}))
    await ask(chat, user([IMAGE]))
    assert IMAGE in (await answered(chat, provider, "Well?"))[0]["content"]


async def test_an_old_image_that_a_new_model_refuses_costs_no_turn(chat, provider):
    await answered(chat, provider, user([{"type": "text", "text": "My cat"}, IMAGE]))
    provider.strict = Strict(images=False)
    first, *_ = await answered(chat, provider, "And now?")
    assert first["content"].startswith("My cat\n[left out")


async def test_a_refused_question_is_sent_again_when_it_is_regenerated(chat, provider):
    provider.default = lambda request: [FILTERED if "Rude" in str(request.body) else "Fine"]
    await ask(chat, "Rude")
    assert await events_of(chat, "messages.withdrawn")
    provider.default = lambda request: ["Fine"]
    assert await answered(chat, provider, regenerate=True) == [user("Rude")]


@pytest.mark.parametrize(
    ("earlier", "left_out"),
    [
        ([user("Taboo"), assistant("No")], [7]),
        ([user("Say it"), assistant("Taboo"), user("Again"), assistant("Taboo!")], [8, 10]),
        ([user("Look"), calling("c"), result("c", "Taboo"), assistant("Seen")], [9]),
    ],
)
async def test_only_the_old_messages_that_moderation_refuses_leave(
    chat, provider, earlier, left_out
):
    provider.default = lambda request: [FILTERED if "Taboo" in str(request.body) else "Fine"]
    await chat.add([*exchanges(3), *earlier, *exchanges(2)])
    for _ in left_out:  # One turn's probes single out one message, and every turn is answered.
        said = await answered(chat, provider, "Plain")
    assert said[:5] == exchanges(3)[:5]
    assert [run["first"] for run in (await chat.window()).left_out] == left_out
    assert (await ask(chat, "Taboo again")).status == "failed"
    assert contents(await answered(chat, provider, "Sorry"))[-3:] == ["Plain", "Fine", "Sorry"]
    assert [prompt.body async for prompt in chat.prompts()] == [r.body for r in provider.requests]
    assert provider.faults == []


async def test_each_probe_counts_as_an_unpriced_call(ledger, chat, provider):
    provider.default = lambda request: [FILTERED if "Taboo" in str(request.body) else "Fine"]
    await chat.add([*exchanges(3), user("Taboo"), assistant("No"), *exchanges(2)])
    await answered(chat, provider, "Plain")
    totals = (await ledger.usage())["totals"]
    assert totals["calls"] == totals["unpriced_calls"] == len(provider.requests) > 3


async def test_a_summary_that_moderation_refuses_gives_way_to_its_messages(ledger, chat, provider):
    def moderating(request):
        said = str(request.body)
        return [FILTERED if "Taboo" in said else "Taboo" if "running summary" in said else "Fine"]

    provider.default = moderating
    await ledger.projects.put("shop", {"memory": {"summary": {"after": 4, "keep": 2}}})
    await chat.add(exchanges(2))
    await ask(chat, "q2")
    await eventually(lambda: events_of(chat, "summary.created"))
    assert (await answered(chat, provider, "q3"))[:4] == exchanges(2)
    assert (await chat.verify()).ok


async def test_a_result_keeps_its_text_when_its_image_is_refused(chat, provider):
    await chat.add([user("q"), calling("c")])
    provider.default = lambda request: [Status(400) if "image_url" in str(request.body) else "Ok"]
    provider.strict = None
    page = result("c", [{"type": "text", "text": "The page"}, IMAGE])
    assert (await answered(chat, provider, page))[-1]["content"].startswith("The page\n[left out")


@pytest.mark.parametrize(
    ("model", "leading"), [("gemma3:4b", ["system"]), ("google/gemma-2-9b-it", [])]
)
async def test_a_model_with_no_tool_role_gets_a_tool_loop_as_text(chat, provider, model, leading):
    await chat.add([system("Be brief."), user("q"), calling("a", "b"), result("a", "one")])
    messages = await answered(chat, provider, result("b", "two"), params={"model": model})
    assert [message["role"] for message in messages] == [*leading, "user", "assistant", "user"]
    assert all(word in str(messages) for word in ("brief", "look_up", "one", "two"))
    assert [prompt.body["messages"] async for prompt in chat.prompts()] == [messages]


@pytest.mark.parametrize(
    ("change", "verified"),
    [
        (lambda text: f"Note: {text} Thanks.", True),
        (lambda text: [{"type": "text", "text": text}], True),
        (lambda text: text.replace("Rex", "[NAME]"), False),
    ],
    ids=["wrapped", "in parts", "redacted"],
)
async def test_a_declared_request_holds_no_recalled_text(ledger, chat, change, verified):
    await ledger.projects.put("shop", {"memory": {"recall": True}})
    await ledger.conversation("ada:shop:old").add("My dog Rex is a dalmatian")
    await ledger.catch_up()
    async with chat.turn("What is my dog?") as turn:
        body = {"messages": [user(change(turn.messages[-1]["content"]))]}
        assert "dalmatian" in str(body)
        await turn.request(body)
        await turn.complete("Spotted")
    assert "dalmatian" not in str(await events_of(chat, "model.requested"))
    *_, declared = [prompt async for prompt in chat.prompts()]
    assert (declared.verified, declared.body == body) == (verified, verified)
    assert (await chat.verify()).ok


async def test_a_callers_own_model_teaches_the_conversation_too(chat, provider):
    provider.strict = Strict(images=False)
    async with openai.AsyncOpenAI(base_url=provider.url, api_key="k") as client:
        with pytest.raises(openai.BadRequestError):
            async with chat.turn(user([IMAGE])) as turn:
                await client.chat.completions.create(model="m", messages=turn.messages)
    async with chat.turn("never mind") as turn:
        assert turn.messages == [user("never mind")]


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("look_up", '{"order": "A-1'),
        ToolCall("look_up", "[1]"),
        ToolCall("multi_tool_use.parallel <|x|>", id="functions.look_up:0"),
    ],
)
async def test_a_malformed_call_is_sent_mended_and_stored_as_it_came(chat, provider, call):
    provider.queue(call)
    await ask(chat, "q", params=TOOLS)
    await answered(chat, provider, result(call.id, ""))
    stored = (await chat.history()).items[1]["tool_calls"][0]
    assert stored["function"] == {"name": call.name, "arguments": call.arguments}


async def test_each_provider_gets_its_own_reasoning_and_no_others(ledger, chat, provider):
    async def move_to(name):
        provider.strict = name
        await ledger.projects.put("shop", {"provider": name, "params": TOOLS})

    await move_to("mistral")
    await ask(chat, "q0")
    await move_to("deepseek")
    provider.queue(Reasoning("Look."), ToolCall("look_up"))
    provider.queue(Reasoning("Tell."), "Found")
    await ask(chat, "q1")
    await ask(chat, result("call_1"))
    answers = [m for m in await answered(chat, provider, "q2") if m["role"] == "assistant"]
    assert [answer["reasoning_content"] for answer in answers] == ["", "Look.", "Tell."]
    await move_to("mistral")
    assert "reasoning" not in str(await answered(chat, provider, "q3"))
    sent = [request.body for request in provider.requests]
    assert [prompt.body async for prompt in chat.prompts()] == sent


async def test_a_signature_is_not_text_and_survives_a_cold_load(ledger, chat, provider):
    await ledger.projects.put("shop", {"memory": {"max_tokens": 1000}})
    provider.strict, signed = "gemini", {"google": {"thought_signature": "Zz09" * 4000}}
    call = calling("c")["tool_calls"][0] | {"index": 0, "extra_content": signed}
    provider.queue(chunk({"tool_calls": [call]}))
    await ask(chat, "q")
    await ledger.catch_up()
    ledger._parts.loader.forget_all()
    _, sent, _ = await answered(chat, provider, result("c"))
    assert sent["tool_calls"][0]["extra_content"] == signed


async def test_a_call_stays_open_while_the_user_speaks_and_its_result_is_taken(chat, provider):
    await chat.add([user("Refund it"), calling("a", "b"), result("a")])
    _, call, first, second, *_ = await answered(chat, provider, "Any news?")
    assert (call, first) == (calling("a", "b"), result("a"))
    assert "No result has come" in second["content"]
    messages = await answered(chat, provider, result("b", "refunded"))
    assert [call["id"] for m in messages for call in m.get("tool_calls", ())] == ["a", "b"]
    assert messages[-1] == result("b", "refunded")


async def test_a_full_context_shrinks_the_window_within_the_turn(ledger, chat, provider):
    await ledger.projects.put("shop", {"memory": {"summary": False}})
    await chat.add(exchanges(20, 200))
    provider.strict = Strict(context_limit=2000)
    ending = await ask(chat, "q")
    assert (ending.status, ending.data["left_out"][0]["reason"]) == ("completed", "context")
    before = len(provider.requests)
    await answered(chat, provider, "again")
    assert len(provider.requests) == before + 1


async def test_a_question_past_the_context_takes_no_memory_with_it(chat, provider):
    await chat.add(exchanges(2))
    provider.strict = Strict(context_limit=2000)
    assert (await ask(chat, words(5000))).status == "failed"
    assert await answered(chat, provider, "q") == [*exchanges(2), user("q")]


async def test_options_carry_over_unless_they_are_given_anew(ledger, chat, provider):
    await ledger.projects.put("shop", {"system_prompt": "Serve {{name}}."})
    provider.queue(ToolCall("look_up"))
    await ask(chat, "q", params=TOOLS | {"seed": 1}, variables={"name": "Ada"})
    assert (await answered(chat, provider, result("call_1")))[0] == system("Serve Ada.")
    await ask(chat, regenerate=True, params={"seed": 2}, system_prompt="Be kind.")
    assert (await answered(chat, provider, regenerate=True))[0] == system("Be kind.")
    await ask(chat, "new", variables={"name": "Bob"})
    seen = [(request.body.get("seed"), "tools" in request.body) for request in provider.requests]
    assert seen == [(1, True), (1, True), (2, True), (2, True), (None, False)]


async def anything(rng, ledger, chat, provider):
    some = rng.randint(0, len((await chat.history(branch="all", limit=1000)).items))
    match rng.randrange(9):
        case 0:
            provider.queue(*rng.choice([[Status(503)], ["Hal", Cut()], [FILTERED], [" "], []]))
            await ask(chat, rng.choice(["Again", user([IMAGE]), words(3000)]))
        case 1:
            reply = await chat.send("Stop")
            await chat.cancel()
            await reply.ending()
        case 2:
            await ask(chat, "Edited", parent_id=some)
        case 3:
            await ask(chat, regenerate=True)
        case 4 | 5:
            cut = ToolCall("look up", '{"a', id=rng.choice("cd"))
            provider.queue(Reasoning("Hm"), ToolCall("look_up", id="c"), cut)
            await ask(chat, "Look", params=TOOLS)
        case 6:
            provider.queue(*rng.choice([[Status(500)], [ToolCall("look_up", id="d")]]))
            await ask(chat, result(rng.choice("cd"), words(rng.choice([0, 900]))))
        case 7:
            await (chat.pin(some) if rng.random() < 0.7 else chat.pop())
        case _:
            name = rng.choice([None, "deepseek", "mistral"])
            memory = {
                "recall": rng.random() < 0.5,
                "max_messages": rng.choice([None, None, 2, 5]),
                "max_tokens": rng.choice(["auto", 700]),
                "summary": rng.choice([True, {"after": 5, "keep": 2}]),
            }
            project = {"system_prompt": "Rules", "opening": "Hello", "memory": memory}
            await ledger.projects.put("shop", project | {"provider": name})
            provider.strict = Strict(name or "openai", 2500, images=rng.random() < 0.5)


@pytest.mark.parametrize("seed", range(4))
async def test_after_anything_a_plain_question_is_answered(ledger, chat, provider, seed):
    rng = random.Random(seed)
    await ledger.conversation("ada:shop:old").add("A plain question of long ago")
    for number in range(30):
        with suppress(InvalidInput, NotFound, Conflict):
            await anything(rng, ledger, chat, provider)
        provider.forget_scripts()
        if rng.random() < 0.7:
            messages = await answered(chat, provider, f"Plain {number}")
            assert f"Plain {number}" in str(messages[-1])
    assert provider.faults == []
    assert (await chat.verify()).ok

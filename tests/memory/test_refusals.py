"""What a provider refuses is found by experiment, whatever its status and its words."""

import random
from datetime import datetime, timedelta

import openai
import pytest

import chatledger
from chatledger.domain.events import ContextLimited
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.store import writer
from tests.memory.story import Story, assistant, calling, contents, exchanges, result, user, words
from tests.memory.talking import ask, events_of
from tests.memory.test_going_on import IMAGE, answered
from tests.rig.provider import Cut, Gate, Status
from tests.rig.strict import tokens
from tests.rig.waiting import eventually

NO_IMAGES = "image input is not supported - hint: you may need to provide the mmproj"
PER_MINUTE = "Request too large for m on tokens per minute (TPM): Limit 12000, Requested 14000"
MAX_TOKENS = "'max_tokens' is too large: 32768. This model's maximum context length is 32768 tokens"
STATUSES = (400, 403, 404, 413, 422, 429, 500, 502, 503)
WORDINGS = (
    *(NO_IMAGES, PER_MINUTE, MAX_TOKENS, "The prompt is too long"),
    *("Flagged by the content filter", "Rate limit reached", "Bad key", "出错了", ""),
)


@pytest.fixture
async def ledger(nats_url, provider):
    provider.strict = True
    settings = {"openai_base_url": provider.url, "model": "scripted", "provider_retries": 0}
    async with chatledger.connect(nats_url=nats_url, **settings) as connected:
        await connected.projects.put("shop", {"memory": {"summary": False}})
        yield connected
    assert provider.faults == []


def error(status, said="No", **headers):
    return Status(status, headers, {"error": {"message": said}})


def refusing(provider, rule, refusal=None):
    provider.default = lambda request: [(refusal or error(500)) if rule(request.body) else "Fine"]


def has_image(body):
    return "image_url" in str(body)


def is_taboo(body):
    return "Taboo" in str(body)


def longer_than(limit):
    return lambda body: tokens(body) > limit


async def lessons(chat):
    found = [
        *await events_of(chat, "context.limited"),
        *await events_of(chat, "messages.withdrawn"),
    ]
    return [event.data for event in found if event.data.get("reason") != "retried"]


@pytest.mark.parametrize("refusal", [error(500, NO_IMAGES), error(404), error(429), Cut()])
async def test_a_refused_image_fails_its_own_turn_and_no_other(chat, provider, refusal):
    refusing(provider, has_image, refusal)
    await answered(chat, provider, "Hi")
    assert (await ask(chat, user([IMAGE]))).status == "failed"
    before = len(provider.requests)
    assert contents(await answered(chat, provider, "Well?")) == ["Hi", "Fine", "Well?"]
    assert len(provider.requests) == before + 1


@pytest.mark.parametrize("status", [413, 429])
async def test_the_window_shrinks_to_a_limit_of_tokens_a_minute(chat, provider, status):
    refusing(provider, longer_than(12_000), error(status, PER_MINUTE, **{"Retry-After": "10"}))
    await chat.add(exchanges(35, 200))
    assert tokens({"messages": await answered(chat, provider, "hi")}) > 3000
    assert [lesson["tokens"] for lesson in await lessons(chat)] == [9000]


@pytest.mark.parametrize("limit", [1000, 6000, 14_000])
async def test_a_limit_that_no_words_state_is_found(chat, provider, limit):
    refusing(provider, longer_than(limit))
    await chat.add(exchanges(35, 200))
    await answered(chat, provider, "hi")
    (lesson,) = await lessons(chat)
    assert limit // 3 < lesson["tokens"] < limit * 1.1


async def test_a_stated_limit_is_not_taken_for_a_refused_message(chat, provider):
    refusing(provider, is_taboo, error(400, "This model's maximum context length is 300 tokens"))
    await chat.add([*exchanges(2, 200), user("Taboo"), assistant("No"), *exchanges(2, 200)])
    await answered(chat, provider, "hi")
    assert [lesson.get("ids") for lesson in await lessons(chat)] == [[5]]


async def test_a_parameter_that_is_refused_leaves_the_window_as_it_was(chat, provider):
    refusing(provider, lambda body: "max_tokens" in body, error(400, MAX_TOKENS))
    await chat.add(exchanges(20, 200))
    ending = await ask(chat, "q", params={"max_tokens": 32768})
    assert (ending.status, len(provider.requests)) == ("failed", 3)
    assert MAX_TOKENS in ending.data["error"]["message"]
    assert await answered(chat, provider, "r") == [*exchanges(20, 200), user("q\n\nr")]


async def test_a_rate_limit_that_names_a_wait_is_not_probed(chat, provider):
    refusing(provider, longer_than(100), error(429, "Slow down", **{"Retry-After": "20"}))
    await chat.add(exchanges(5, 200))
    assert (await ask(chat, "q")).status == "failed"
    assert (len(provider.requests), await lessons(chat)) == (1, [])


async def test_a_lesson_is_for_one_model_and_one_max_tokens(chat, provider):
    def rule(body):
        too_long = tokens(body) + body.get("max_tokens", 0) > 6000
        return too_long or (body["model"] == "blind" and has_image(body))

    refusing(provider, rule)
    await chat.add([*exchanges(10, 200), user([IMAGE]), assistant("A cat")])
    assert len(await answered(chat, provider, "q", params={"max_tokens": 4000})) < 15
    blind = await answered(chat, provider, "q", params={"model": "blind"})
    assert (blind[:20], has_image(blind)) == (exchanges(10, 200), False)
    assert (await answered(chat, provider, "q"))[:21] == [*exchanges(10, 200), user([IMAGE])]


async def test_what_another_model_refused_is_tried_first(chat, provider):
    refusing(provider, is_taboo)
    for number in range(6):
        await ask(chat, f"Taboo {number}")
        await answered(chat, provider, f"Plain {number}")
    assert len(await answered(chat, provider, "q", params={"model": "other"})) == 13


class Tomorrow(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(days=1, seconds=1)


@pytest.mark.parametrize(
    ("refusal", "comes_back"),
    [(error(503), True), (Cut(), True), (error(400), False), (error(500, "Flagged"), False)],
)
async def test_a_message_comes_back_after_a_day_if_chance_may_have_refused_it(
    chat, provider, monkeypatch, refusal, comes_back
):
    refusing(provider, is_taboo, refusal)
    await chat.add([user("Taboo"), assistant("Seen"), *exchanges(2)])
    assert not is_taboo(await answered(chat, provider, "q"))
    refusing(provider, lambda body: False)
    assert not is_taboo(await answered(chat, provider, "Today"))
    monkeypatch.setattr(writer, "datetime", Tomorrow)
    assert is_taboo(await answered(chat, provider, "Tomorrow")) == comes_back


async def test_the_summariser_reads_a_message_that_chance_may_have_refused(ledger, chat, provider):
    refusing(provider, is_taboo, error(503))
    await chat.add([user("Taboo"), assistant("Seen"), *exchanges(2)])
    await answered(chat, provider, "q")
    refusing(provider, lambda body: False)
    await ledger.projects.put("shop", {"memory": {"max_tokens": 4000}})
    await chat.add(exchanges(12, 200))
    await ask(chat, "q")
    await eventually(lambda: events_of(chat, "summary.created"))
    assert is_taboo(next(r.body for r in provider.requests if "running summary" in str(r.body)))


async def test_a_limit_lapses_after_a_day(chat, provider, monkeypatch):
    refusing(provider, longer_than(2000))
    await chat.add(exchanges(10, 200))
    await answered(chat, provider, "q")
    refusing(provider, is_taboo)
    assert len(await answered(chat, provider, "q")) < 20
    monkeypatch.setattr(writer, "datetime", Tomorrow)
    assert (await answered(chat, provider, "q"))[:20] == exchanges(10, 200)


def test_a_limit_that_an_earlier_release_stored_no_longer_holds():
    story, prompt = Story(*exchanges(10, 200)), PromptBuilder(source="sent", params={"model": "m"})
    story.happen(ContextLimited(target=prompt.target, tokens=250))
    assert story.ask(prompt, user("q")).messages == [*exchanges(10, 200), user("q")]


async def test_a_result_that_is_too_long_is_cut_and_the_turn_goes_on(chat, provider):
    refusing(provider, longer_than(3000))
    await chat.add([user("q"), calling("c")])
    question, _, found = await answered(chat, provider, result("c", words(10_000)))
    assert (question, 500 < len(found["content"].split()) < 3000) == (user("q"), True)


async def test_recalled_text_that_is_refused_costs_no_message(ledger, chat, provider):
    await ledger.projects.put("shop", {"memory": {"recall": True}})
    await ledger.conversation("ada:shop:old").add("My dog is called Taboo")
    await ledger.catch_up()
    refusing(provider, is_taboo)
    await chat.add(exchanges(2))
    assert (await answered(chat, provider, "What is my dog called?"))[:4] == exchanges(2)
    assert (is_taboo(provider.requests[0].body), await lessons(chat)) == (True, [])


async def test_more_causes_than_probes_are_found_over_several_answered_turns(chat, provider):
    refusing(provider, is_taboo)
    messages = exchanges(12)
    for at in (3, 10, 11, 17, 23):
        messages[at] = messages[at] | {"content": "Taboo"}
    await chat.add(messages)
    for _ in range(6):
        before = len(provider.requests)
        said = await answered(chat, provider, "Plain")
        assert len(provider.requests) - before <= 14
    assert len(provider.requests) == before + 1
    missing = set(contents(messages)) - set("\n\n".join(contents(said)).split("\n\n"))
    assert missing <= {"Taboo", "q2"}  # No probe was left to tell this one from its neighbour.


@pytest.mark.parametrize("at", [0, 5, 20, 40])
async def test_a_message_that_a_probe_has_cleared_stays_when_the_probes_run_out(chat, provider, at):
    refusing(provider, is_taboo)
    messages = exchanges(40)
    messages[at] = messages[at] | {"content": "Taboo"}
    await chat.add(messages)
    await answered(chat, provider, "Plain")
    assert [lesson.get("ids") for lesson in await lessons(chat)] == [[at + 1]]


async def test_a_cancel_hangs_up_on_a_probe(chat, provider):
    provider.queue(error(500))
    provider.queue(gate := Gate())
    reply = await chat.send("q")
    await eventually(lambda: gate.arrivals)
    await chat.cancel()
    await eventually(lambda: provider.requests[-1].closed)
    assert ((await reply.ending()).status, len(provider.requests)) == ("cancelled", 2)


async def test_a_summary_reads_less_after_an_error_in_unknown_words(ledger, chat, provider):
    await ledger.projects.put("shop", {"memory": {"max_tokens": 4000}})
    refusing(provider, lambda body: "running summary" in str(body) and tokens(body) > 2500)
    await chat.add(exchanges(12, 200))
    await ask(chat, "q")
    await eventually(lambda: events_of(chat, "summary.created"))
    assert await events_of(chat, "model.failed")


@pytest.mark.parametrize("seed", range(12))
async def test_a_hidden_rule_is_found_whatever_the_provider_says(chat, provider, seed):
    rng = random.Random(seed)
    rule, offence = [
        (has_image, user([IMAGE])),
        (is_taboo, user("Taboo")),
        (longer_than(2500), user(words(3000))),
    ][seed % 3]
    provider.default = lambda request: [
        error(rng.choice(STATUSES), rng.choice(WORDINGS)) if rule(request.body) else "Fine"
    ]
    for number in range(12):
        if (luck := rng.random()) < 0.3:
            assert (await ask(chat, offence)).status == "failed"
        elif luck < 0.6:
            await chat.add([offence, assistant("Seen"), *exchanges(rng.randrange(3), 20)])
        before = len(provider.requests)
        said = await answered(chat, provider, f"Plain {number} {words(rng.randrange(400))}")
        assert f"Plain {number}" in str(said[-1])
        assert len(provider.requests) - before <= 14
    if rule in (has_image, is_taboo):
        assert all(f"Plain {number} " in str(said) for number in range(12))
    assert [prompt.body async for prompt in chat.prompts()] == [r.body for r in provider.requests]
    assert (await chat.verify()).ok


@pytest.mark.parametrize("seed", range(6))
async def test_memory_is_whole_after_outages(chat, provider, seed):
    rng = random.Random(seed)
    refusing(provider, is_taboo)
    await chat.add(earlier := [user([IMAGE]), assistant("A cat"), *exchanges(10, 200)])
    for number in range(10):
        for _ in range(rng.randint(1, 6)):
            provider.queue(rng.choice([Cut(), error(rng.choice(STATUSES), rng.choice(WORDINGS))]))
        while (await ask(chat, f"Question {number}.{rng.random()}")).status == "failed":
            pass
    said = await answered(chat, provider, "Back?")
    assert (said[:22], await lessons(chat)) == (earlier, [])


@pytest.mark.parametrize("pattern", ["FP", "FFP", "FPFPPP", "FPF" + "F" * 12, "FFPFPFFFFFPFP"])
async def test_a_provider_that_comes_and_goes_teaches_nothing(chat, provider, pattern):
    outcomes = iter(pattern * 20)
    refusing(provider, lambda body: next(outcomes) == "F")
    await chat.add(exchanges(10))
    assert (await ask(chat, "q")).status == "failed"
    assert await lessons(chat) == []


@pytest.mark.parametrize(
    ("refusal", "question", "remembered"),
    [
        (error(500, NO_IMAGES), user([IMAGE]), False),
        (error(400, "出错了"), user("Taboo"), False),
        (error(403, "Your input was flagged"), user("Taboo"), False),
        (error(500, MAX_TOKENS), user("q"), True),
        (error(503), user([IMAGE]), True),
        (error(500, NO_IMAGES), user("q"), True),
        (error(429, "Your image quota is used up"), user([IMAGE]), True),
    ],
)
async def test_a_callers_own_model_is_not_probed_and_keeps_its_earlier_messages(
    chat, provider, refusal, question, remembered
):
    await chat.add(earlier := [user([IMAGE]), assistant("A cat"), *exchanges(5, 200)])
    provider.queue(refusal)
    async with openai.AsyncOpenAI(base_url=provider.url, api_key="k", max_retries=0) as client:
        with pytest.raises(openai.APIStatusError):
            async with chat.turn(question) as turn:
                await client.chat.completions.create(model="m", messages=turn.messages)
    async with chat.turn("next") as turn:
        assert (turn.messages[:-1], turn.messages[-1] != user("next")) == (earlier, remembered)
    assert len(provider.requests) == 1

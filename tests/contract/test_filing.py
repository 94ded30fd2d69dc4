"""Where a request that brings its own history is filed, in every API."""

import asyncio
from urllib.parse import quote, unquote

import pytest

from tests.access.callers import ok
from tests.contract.apis import HERE
from tests.contract.conftest import conversations, history, recorded
from tests.gateway.client import CHAT, prompts_with_threads, streaming, threads_of
from tests.rig.provider import Gate, ToolCall
from tests.rig.waiting import eventually

ADA = {"X-User-Id": "ada"}
LONG = "and this answer goes on for so long that no stranger can have been given the same one. " * 2


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture
def ask(api, http, provider):
    """Has a history answered, and gives the conversation that took it. It names none by default."""

    async def asked(said, answer, headers=ADA, prompt=None):
        provider.queue(answer)
        body = api.instructed(api.asking(*said), prompt) if prompt else api.asking(*said)
        response = await http.post(api.path, json=body, headers=headers)
        assert response.status_code == 200, response.text
        return unquote(response.headers["x-conversation-id"])

    return asked


async def tree(http, conversation):
    """Each message but the system prompt, as its text and that of the message above it."""
    path = f"/api/conversations/{quote(conversation, safe='')}/messages"
    found = ok(await http.get(path, params={"branch": "all", "limit": 500}))["items"]
    texts = {each["id"]: each["content"] for each in found if each["role"] != "system"}
    return [
        (texts.get(each["parent_id"]), each["content"]) for each in found if each["id"] in texts
    ]


def chain(*texts):
    return list(zip((None, *texts), texts, strict=False))


async def test_the_newest_message_alone_is_the_next_turn_of_a_named_conversation(http, ask):
    said = ["apples", "red", "pears", "green", "apples", "sweet"]
    for question, answer in zip(said[::2], said[1::2], strict=True):
        await ask([question], answer, HERE)

    assert await tree(http, "ada:shop:first") == chain(*said)
    assert await threads_of(http) == []
    assert len(ok(await http.get("/api/search", params={"q": "pears"}))["items"]) == 1


@pytest.mark.parametrize("headers", [ADA, {}], ids=["named user", "anonymous"])
async def test_a_window_of_nine_messages_with_no_session_is_one_conversation(http, ask, headers):
    said = []
    for number in range(12):
        said.append(f"question {number}")
        await ask(said[-9:], f"answer {number}", headers)
        said.append(f"answer {number}")

    (only,) = await conversations(http)
    assert await tree(http, only["id"]) == chain(*said)


@pytest.mark.parametrize("headers", [ADA, {}], ids=["named user", "anonymous"])
async def test_a_regenerate_and_an_edit_with_no_session_are_branches(http, ask, headers):
    first = await ask(["q1"], a1 := f"a1 {LONG}.", headers)
    await ask(["q1", a1, "q2"], "a2", headers)
    await ask(["q1", a1, "q2"], "a2 again", headers)
    await ask(["q1", a1, "q2 edited"], "a3", headers)

    assert [each["id"] for each in await conversations(http)] == [first]
    branches = [("q2", "a2 again"), (a1, "q2 edited"), ("q2 edited", "a3")]
    assert await tree(http, first) == chain("q1", a1, "q2", "a2") + branches


@pytest.mark.parametrize("earlier", [[], ["q1", "a1"]], ids=["first", "later"])
@pytest.mark.parametrize("kept", ["Once upon a time", "Once up"])
async def test_a_stopped_answer_is_stored_once_however_much_comes_back(
    api, http, provider, ask, earlier, kept
):
    if earlier:
        await ask(earlier[:1], earlier[1])
    provider.queue("Once upon a time", Gate(), " there was")
    body = api.asking(*earlier, "A story", stream=True)
    async with streaming(http, "POST", api.path, json=body, headers=ADA) as stream:
        while "Once upon a time" not in ((await stream.next()).data or ""):
            pass

    name = await ask([*earlier, "A story", kept, "Shorter"], "The end")

    assert [each["id"] for each in await conversations(http)] == [name]
    expected = chain(*earlier, "A story", "Once upon a time", "Shorter", "The end")
    assert await tree(http, name) == expected


async def test_strangers_who_got_the_same_greeting_stay_apart(http, ask):
    for _ in range(2):
        await ask(["Hi"], "Hello", {})

    one = await ask(["Hi", "Hello", "I am Ada"], "Hi Ada", {})
    other = await ask(["Hi", "Hello", "I am Bob"], "Hi Bob", {})

    assert one != other
    assert await ask(["Hi", "Hello", "I am Ada", "Hi Ada", "Bye"], "Bye", {}) == one


async def test_a_stranger_does_not_join_a_chat_that_has_gone_past_the_greeting(http, ask):
    one = await ask(["Hi"], "Hello", {})
    assert await ask(["Hi", "Hello", "I am Ada"], "Hi Ada", {}) == one

    assert await ask(["Hi", "Hello", "I am Bob"], "Hi Bob", {}) != one


@pytest.mark.parametrize("order", [1, -1], ids=["title first", "question first"])
async def test_a_title_call_is_a_thread_whenever_it_comes(http, ask, order):
    quoting = "### Task:\nMake a title.\n<chat_history>\nUSER: Name a bird\n</chat_history>"
    for question, answer in [(quoting, '{"title": "Birds"}'), ("Name a bird", "A heron")][::order]:
        await ask([question], answer, HERE, prompt="You are the shop's model.")

    (row,) = await conversations(http)
    assert (row["preview"], row["title"]) == ("Name a bird", "Birds")
    assert await tree(http, row["id"]) == chain("Name a bird", "A heron")
    assert [each["purpose"] for each in await threads_of(http)] == ["title"]


@pytest.mark.parametrize(
    ("mark", "purposes"),
    [("true", ["side"]), ("Tagging", ["tagging"]), ("", []), ("false", []), ("0", [])],
)
async def test_a_marked_call_is_a_thread_with_that_purpose(http, ask, mark, purposes):
    await ask(["q1"], "a1", HERE)

    named = await ask(["q1", "a1", "q2"], "a2", HERE | {"X-Chatledger-Side": mark})

    assert named == "ada:shop:first"
    assert [each["purpose"] for each in await threads_of(http)] == purposes
    assert len(await history(http)) == (2 if purposes else 4)


@pytest.mark.parametrize("chosen", ["left", "right"])
async def test_two_models_answer_together_and_either_is_continued(api, http, provider, ask, chosen):
    await ask(["q1"], "a1", HERE)
    gate, calls = Gate(), []
    for answer in ("left", "right"):
        provider.queue(gate, answer)
        calls.append(asyncio.create_task(api.post(http, api.asking("q1", "a1", "q2"))))
        await eventually(lambda: gate.arrivals == len(calls))
    gate.open()
    await asyncio.gather(*calls)

    await ask(["q1", "a1", "q2", chosen, "q3"], "a3", HERE)

    (thread,) = await threads_of(http)
    assert (thread["purpose"], thread["follows"]) == ("alternative", 3)
    assert await tree(http, thread["id"]) == chain("right")
    assert [text for _, text in await history(http)] == ["q1", "a1", "q2", chosen, "q3", "a3"]
    assert len(await history(http, "all")) == (6 if chosen == "left" else 7)
    replayed = [prompt["body"] for prompt in await prompts_with_threads(http)]
    assert replayed == [request.body for request in provider.requests]


async def test_sub_agents_that_name_no_thread_run_together_each_in_its_own(
    api, http, provider, ask
):
    await ask(["Count the birds"], "I will", HERE, prompt="You lead.")
    gate, calls, birds = Gate(), [], ["swans", "geese", "ducks"]
    for bird in birds:
        provider.queue(gate, ToolCall("look", id=f"call_{bird}"))
        body = api.instructed(api.asking(f"Count {bird}"), "You are a counter.")
        calls.append(asyncio.create_task(api.post(http, body)))
        await eventually(lambda: gate.arrivals == len(calls))
    gate.open()
    await asyncio.gather(*calls)

    for bird in birds:
        said = [f"Count {bird}", *api.tool_step(f"call_{bird}", f"7 {bird}")]
        await ask(said, "Seven", HERE, prompt="You are a counter.")

    assert await tree(http, "ada:shop:first") == chain("Count the birds", "I will")
    threads = [[text for _, text in await tree(http, t["id"])] for t in await threads_of(http)]
    assert threads == [[f"Count {bird}", None, f"7 {bird}", "Seven"] for bird in birds]


async def test_what_a_client_adds_further_up_is_stored_too(http, ask):
    await ask(["q1"], "a1", HERE)
    await ask(["q1", "a1", "q2"], "a2", HERE)

    await ask(["A note on pelicans", "Noted", "q1", "a1", "q2", "a2", "q3"], "a3", HERE)

    said = [each["content"] for each in await recorded(http, "messages", branch="all")]
    assert sorted(said) == ["A note on pelicans", "Noted", "a1", "a2", "a3", "q1", "q2", "q3"]


async def test_no_client_can_make_up_a_threads_id(api, http, provider, ask):
    await ask(["q1"], "a1", HERE)
    made_up = "first~~0123456789abcdef"
    path = f"/api/conversations/ada:shop:{made_up}"

    refusals = [
        await api.post(http, headers={"x-conversation-id": f"ada:shop:{made_up}"}),
        await http.post(f"{path}/messages", json={"messages": [user("Hi")]}),
        await http.post(f"{path}/turns", json={"content": "Hi"}),
        await http.put(f"{path}/title", json={"title": "Mine"}),
        await http.patch(f"{path}/metadata", json={"mine": True}),
        await http.post(f"{CHAT}/fork", json={"session": made_up}),
    ]
    for name in ("X-Session-Id", "X-Conversation-Id"):
        await ask([name], "Hello", ADA | {name: made_up})

    assert {each.status_code for each in refusals} <= {400, 404, 422}
    listed = ok(await http.get("/api/conversations", params={"threads": True}))["items"]
    assert [each["parent"] for each in listed] == [None, None]


@pytest.mark.parametrize(
    ("method", "action"), [("POST", "/close"), ("DELETE", ""), ("POST", "/remove")]
)
async def test_a_history_with_no_session_joins_no_conversation_that_has_ended(
    http, ask, method, action
):
    await ask(["q1"], "a1")
    first = await ask(["q1", "a1", "q2"], "a2")
    path = f"/api/conversations/{quote(first, safe='')}{action}"
    (await http.request(method, path, json={})).raise_for_status()

    assert await ask(["q1", "a1", "q2", "a2", "q3"], "a3") != first


async def test_a_session_that_only_looks_like_a_thread_is_answered(ask):
    for tildes in ("~~", "~~~", "~~~~"):
        await ask(["q1"], "a1", ADA | {"X-Session-Id": f"first{tildes}0123456789abcdef"})


@pytest.mark.parametrize("headers", [ADA, HERE], ids=["no session", "session"])
async def test_a_chat_that_was_taken_for_a_title_call_is_listed_once_it_goes_on(http, ask, headers):
    said = ["Suggest a title for my conference session", "Herons at Scale"]
    await ask(said[:1], said[1], headers)
    for question, answer in [("Shorter", "Herons"), ("Thanks", "Any time")]:
        name = await ask([*said, question], answer, headers)
        said += [question, answer]

    assert [each["id"] for each in await conversations(http)] == [name]
    assert await tree(http, name) == chain(*said)


async def test_a_question_that_is_all_context_stays_the_question(http, ask):
    files = "<attached_files>plover.txt</attached_files>"
    await ask([files], "a1", HERE)

    await ask([files, "a1", "q2"], "a2", HERE)

    assert await tree(http, "ada:shop:first") == chain(files, "a1", "q2", "a2")

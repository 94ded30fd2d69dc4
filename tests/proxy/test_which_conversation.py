import asyncio
from urllib.parse import quote, unquote

import pytest

from tests.gateway.client import prompts_with_threads, threads_of
from tests.proxy.test_storing_once import user

SIDE = {"X-Chatledger-Side": "true"}
FIRST = {"X-Conversation-Id": "ada:shop:first"}


def system(text):
    return {"role": "system", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


async def send(http, messages, headers=None, **body):
    """The id of the conversation that took the request."""
    body = {"model": "m", "messages": messages} | body
    response = await http.post("/v1/chat/completions", json=body, headers=headers)
    assert response.status_code == 200, response.text
    return unquote(response.headers["x-conversation-id"])


async def read(http, conversation, what="messages", **params):
    response = await http.get(f"/api/conversations/{quote(conversation)}/{what}", params=params)
    assert response.status_code == 200, response.text
    return response.json()


async def shown(http, conversation, **params):
    return [each["content"] for each in (await read(http, conversation, **params))["items"]]


async def test_a_session_and_a_user_that_the_client_already_sends_are_used(http):
    for headers, body, expected in [
        ({"X-Conversation-Id": "t1", "X-Session-Id": "no"}, {"user": "ada"}, "ada:default:t1"),
        ({"Session-Id": "t2"}, {"safety_identifier": "bo"}, "bo:default:t2"),
        ({"X-OpenWebUI-Chat-Id": "t3", "X-OpenWebUI-User-Id": "cy"}, {}, "cy:default:t3"),
        ({"X-Claude-Code-Session-Id": "t4"}, {}, "anonymous:default:t4"),
        ({}, {"metadata": {"session_id": 5, "user_id": "di"}}, "di:default:5"),
        ({"X-Session-Id": "spaces/A:b"}, {}, "anonymous:default:spaces~2FA~3Ab"),
        ({"X-Conversation-Id": "C1:17.2"}, {}, "anonymous:default:C1~3A17.2"),
    ]:
        assert await send(http, [user("a")], headers, **body) == expected
        assert await shown(http, expected) == ["a", "re: a"]


@pytest.mark.parametrize("settings", [{}, {"encryption_key": "sixteen characters or more"}])
async def test_a_request_that_extends_a_whole_branch_joins_it_at_any_gateway(
    start_gateway, settings
):
    one, other = await start_gateway(**settings), await start_gateway(**settings)
    first = await send(one, [system("s"), user("a")])
    parts = [{"type": "text", "text": "<think>hm</think>re:"}, {"type": "text", "text": "a"}]
    said = [system("s"), user("a"), answer(parts) | {"tool_calls": None}, user("b")]
    assert await send(other, said, stream=True) == first
    assert await send(one, [system("later"), *said[1:], answer("re: b"), user("c")]) == first
    assert await shown(one, first, branch="all") == ["s", "a", "re: a", "b", "re: b", "c", "re: c"]


async def test_nothing_less_joins_two_requests(http):
    first = await send(http, [user("a")])
    said = [user("a"), answer("re: a"), user("b")]
    made = await http.post("/api/keys", json={"name": "other", "roles": ["producer"]})
    others = [
        await send(http, said, user="ada"),
        await send(http, said, {"Authorization": f"Bearer {made.json()['key']}"}),
        await send(http, [system("another app"), *said]),
        await send(http, [user("a"), answer("not what was said"), user("b")]),
        await send(http, said[1:]),
        await send(http, said[:1]),
        await send(http, said),  # Two conversations now have this branch.
    ]
    assert len({first, *others}) == 8


async def test_a_title_stays_off_the_branch_and_is_recorded(http):
    chat = await send(http, [user("a")], FIRST)
    await send(http, [user("Give this a title: a")], FIRST, stream=True)
    await send(http, [user("a"), answer("re: a"), user("Grade it")], FIRST | SIDE)
    await send(http, [user("Sum up")], FIRST | SIDE | {"X-Chatledger-History": "ledger"})

    assert await shown(http, chat, branch="all") == ["a", "re: a"]
    assert [each["purpose"] for each in await threads_of(http)] == ["side"] * 3
    prompts = await prompts_with_threads(http)
    assert prompts[3]["body"]["messages"] == [user("a"), answer("re: a"), user("Sum up")]
    usage = (await http.get("/api/usage")).json()["totals"]
    assert (usage["turns"], usage["calls"]) == (1, 4)
    assert (await http.get(f"/api/conversations/{chat}/verify")).json()["ok"]


async def test_a_lone_question_is_the_next_turn_until_its_client_has_resent_a_history(http):
    for text in "ab":
        chat = await send(http, [system("s"), user(text)], FIRST)
    await send(http, [system("You write titles"), user("title")], FIRST)
    assert await shown(http, chat) == ["s", "a", "re: a", "b", "re: b"]

    await send(http, [system("s"), user("b"), answer("re: b"), user("c")], FIRST)
    await send(http, [system("s"), user("edited")], FIRST)
    assert await shown(http, chat) == ["s", "edited", "re: edited"]


async def test_requests_with_their_own_history_wait_for_no_turn(http):
    turn = {"content": "a", "external": True, "turn_id": "t"}
    await http.post("/api/conversations/ada:shop:first/turns", json=turn)
    await asyncio.gather(*(send(http, [user(text)], FIRST, stream=True) for text in "xyz"))

    ended = [await shown(http, each["id"]) for each in await threads_of(http)]
    assert sorted(ended) == [[text, f"re: {text}"] for text in "xyz"]
    assert await shown(http, "ada:shop:first") == ["a"]

import pytest

from tests.gateway.client import CHAT
from tests.rig.provider import Status

LEDGER = {"X-Chatledger-History": "ledger"}


def user(text):
    return {"role": "user", "content": text}


async def ask(client, messages, **options):
    answer = await client.chat.completions.create(model="m", messages=messages, **options)
    return answer.choices[0].message.model_dump()  # With its nulls, as many clients resend it.


async def stored(http, branch="active"):
    page = await http.get(f"{CHAT}/messages", params={"branch": branch})
    return [message["content"] for message in page.json()["items"]]


async def test_a_client_that_resends_trims_and_edits_stores_each_message_once(client, http):
    said = []
    for number, text in enumerate("abcd"):
        said.append(user(text))
        system = {"role": "system", "content": f"It is {number} o'clock."}
        said.append(await ask(client, [system, *said[-4:]]))
    await ask(client, [system, *said[2:6], user("edited")])

    trunk = ["It is 0 o'clock.", "a", "re: a", "b", "re: b", "c", "re: c"]
    assert await stored(http) == [*trunk, "edited", "re: edited"]
    assert await stored(http, "all") == [*trunk, "d", "re: d", "edited", "re: edited"]


@pytest.mark.parametrize("headers", [{}, LEDGER])
async def test_the_sdks_retry_after_a_failure_stores_the_question_once(
    client, http, provider, headers
):
    provider.queue(Status(503, {"Retry-After-Ms": "1"}))
    await ask(client.with_options(max_retries=1), [user("a")], extra_headers=headers)

    assert await stored(http) == ["a", "re: a"]
    assert provider.requests[0].body == provider.requests[1].body


@pytest.mark.parametrize("headers", [{}, LEDGER])
@pytest.mark.parametrize("stream", [False, True])
async def test_a_retry_after_a_lost_answer_is_a_new_call(http, provider, headers, stream):
    body = {"model": "m", "messages": [user("a")], "stream": stream}
    headers = headers | {"X-Conversation-Id": "ada:shop:first"}
    for count in "01":
        response = await http.post(
            "/v1/chat/completions", json=body, headers=headers | {"x-stainless-retry-count": count}
        )

    assert (response.status_code, len(provider.requests)) == (200, 2)
    again = ["a", "re: a"] if LEDGER.items() <= headers.items() else ["re: a"]
    assert await stored(http, "all") == ["a", "re: a", *again]


@pytest.mark.parametrize("headers", [{}, LEDGER])
async def test_an_mcp_tools_credential_is_sent_and_not_stored(client, http, provider, headers):
    tools = [{"type": "mcp", "authorization": "hunter2"}]
    await ask(client, [user("a")], tools=tools, extra_headers=headers)

    assert provider.requests[0].body["tools"] == tools
    events = (await http.get("/api/conversations/ada:shop:first/events")).text
    assert ("[secret]" in events, "hunter2" in events) == (True, False)

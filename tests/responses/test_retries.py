"""An SDK sends a request again if it failed, or if its answer was lost on the way."""

import pytest

from tests.responses.conftest import IN_CHAT, history
from tests.rig.provider import Cut

RETRY = IN_CHAT | {"x-stainless-retry-count": "1"}


@pytest.mark.parametrize(
    "options",
    [{}, {"store": False}, {"stream": True}, {"conversation": "ada:shop:first", "stream": True}],
    ids=str,
)
async def test_a_retry_is_a_new_call(http, provider, options):
    body = {"model": "m", "input": "Hi"} | options
    first = await http.post("/v1/responses", json=body, headers=IN_CHAT)
    again = await http.post("/v1/responses", json=body, headers=RETRY)
    assert first.headers["x-turn-id"] != again.headers["x-turn-id"]
    assert (again.status_code, len(provider.requests)) == (200, 2)
    assert len(await history(http, "all")) == (4 if "conversation" in options else 3)


async def test_a_retry_of_a_failure_asks_again_and_stores_the_question_once(http, provider):
    body = {"model": "m", "input": "Hi", "conversation": "ada:shop:first", "stream": True}
    provider.queue("Hel", Cut())
    provider.queue("Hello")
    await http.post("/v1/responses", json=body)
    await http.post("/v1/responses", json=body, headers=RETRY)
    assert await history(http) == [("user", "Hi"), ("assistant", "Hello")]

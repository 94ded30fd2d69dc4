import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import DefaultAsyncHttpxClient

from tests.gateway.client import CHAT, KEY
from tests.rig.provider import ToolCall


def weather() -> str:
    """Today's weather."""
    return "dry"


@pytest.mark.parametrize("history", ["client", "ledger"])
async def test_a_tool_loop_that_resends_its_steps_is_stored_once(history, http, provider):
    provider.queue(ToolCall("weather"))
    provider.queue("No.")
    async with DefaultAsyncHttpxClient() as transport:
        model = ChatOpenAI(
            base_url=str(http.base_url.join("/v1")),
            api_key=KEY,
            default_headers={
                "X-Conversation-Id": "ada:shop:first",
                "X-Chatledger-History": history,
            },
            http_async_client=transport,
        )
        await create_agent(model, [weather]).ainvoke({"messages": "Rain?"})
    stored = (await http.get(f"{CHAT}/messages?branch=all")).json()["items"]
    assert [item["content"] for item in stored] == ["Rain?", None, "dry", "No."]
    assert [m["content"] for m in provider.requests[-1].body["messages"]] == ["Rain?", None, "dry"]

from functools import partial

import openai
import pytest

from tests.gateway.client import KEY, prompts_with_threads
from tests.gateway.conftest import start_gateway
from tests.rig.responses_provider import ResponsesProvider

__all__ = ["start_gateway"]

CHAT = "/api/conversations/ada:shop:first"
IN_CHAT = {"X-Conversation-Id": "ada:shop:first"}
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}

passed_through = pytest.mark.parametrize("api", ["responses"])
translated = pytest.mark.parametrize("api", ["chat"])


@pytest.fixture
def provider():
    with ResponsesProvider(strict=True) as scripted:
        yield scripted


@pytest.fixture(params=["responses", "chat"])
def api(request):
    """What the provider speaks."""
    return request.param


@pytest.fixture
async def http(start_gateway, api):
    return await start_gateway(provider_api=api)


def sdk_of(http, key=KEY):
    url = str(http.base_url.join("/v1"))
    return openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=0)


@pytest.fixture
async def client(http):
    async with sdk_of(http) as sdk:
        yield sdk


@pytest.fixture
def ask(client):
    return partial(client.responses.create, model="m", extra_headers=IN_CHAT)


async def history(http, branch="active"):
    page = (await http.get(f"{CHAT}/messages", params={"branch": branch})).json()
    return [(message["role"], message["content"]) for message in page["items"]]


async def require_exact_replay(http, provider):
    prompts = await prompts_with_threads(http, CHAT)
    assert [prompt["body"] for prompt in prompts] == [sent.body for sent in provider.requests]

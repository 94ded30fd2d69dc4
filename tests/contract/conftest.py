"""One contract for every API under /v1. A test runs over all of them, unless it names some."""

import pytest

from tests.access.callers import ok
from tests.contract.apis import EVERY
from tests.gateway.client import CHAT
from tests.gateway.conftest import start_gateway
from tests.rig.anthropic_provider import AnthropicProvider

__all__ = ["start_gateway"]

PROVIDER_KEY = "sk-of-the-operator"


@pytest.fixture
def provider():
    with AnthropicProvider() as scripted:
        yield scripted


@pytest.fixture(params=EVERY, ids=repr)
def api(request):
    return request.param


@pytest.fixture
async def http(start_gateway, api):
    return await start_gateway(provider_api=api.speaks, openai_api_key=PROVIDER_KEY)


async def recorded(http, what, **params):
    """The items of one of the conversation's lists."""
    return ok(await http.get(f"{CHAT}/{what}", params=params))["items"]


async def history(http, branch="active"):
    messages = await recorded(http, "messages", branch=branch)
    return [(message["role"], message["content"]) for message in messages]


async def conversations(http):
    return ok(await http.get("/api/conversations"))["items"]

import openai
import pytest

from tests.gateway.client import KEY
from tests.gateway.conftest import http, start_gateway

__all__ = ["http", "start_gateway"]


@pytest.fixture
async def client(http):
    """The unmodified SDK, pointed at the gateway, in one conversation."""
    async with openai.AsyncOpenAI(
        base_url=str(http.base_url.join("/v1")),
        api_key=KEY,
        max_retries=0,
        default_headers={"X-Conversation-Id": "ada:shop:first"},
    ) as sdk:
        yield sdk

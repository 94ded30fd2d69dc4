"""The calls that the ledger makes itself go through the openai SDK, and a client's bytes do not."""

import json

import openai
import pytest

from chatledger.recall.embedder import OpenAIEmbedder
from chatledger.settings import Settings
from tests.rig.provider import Status
from tests.rig.turns import proxy
from tests.rig.waiting import eventually


@pytest.fixture
def through_sdk(monkeypatch):
    """The path and the body of each request that the SDK was asked to make."""
    calls, request = [], openai.AsyncOpenAI.request

    def noting(client, cast_to, options, **more):
        calls.append((options.url.rpartition("/v1")[2], json.loads(options.content or "{}")))
        return request(client, cast_to, options, **more)

    monkeypatch.setattr(openai.AsyncOpenAI, "request", noting)
    return calls


@pytest.mark.parametrize(
    ("memory", "calls"),
    [({}, 2), ({"summary": {"after": 3, "keep": 1}}, 3), ({"profile": True}, 3)],
    ids=["turns", "summaries", "profiles"],
)
async def test_turns_and_their_jobs_do(ledger, provider, through_sdk, request, memory, calls):
    project = request.node.callspec.id
    await ledger.projects.put(project, {"memory": memory})
    for question in ("I live in Paris", "I like tea"):
        await (await ledger.conversation(f"ada:{project}:1").send(question)).ending()
    await eventually(lambda: len(provider.requests) >= calls)
    assert all(("/chat/completions", each.body) in through_sdk for each in provider.requests)


async def test_embeddings_do(provider, through_sdk):
    provider.queue(Status(200, body={"data": [{"embedding": [2.0]}]}))
    embedder = OpenAIEmbedder("m", Settings(_env_file=None, openai_base_url=provider.url))
    assert await embedder.embed(["tea"]) == [[1.0]]
    await embedder.aclose()
    assert through_sdk == [("/embeddings", provider.requests[0].body)]


async def test_the_list_of_models_does(ledger, through_sdk):
    (model,) = await ledger._parts.providers.named(None).catalogue()
    assert (model["id"], through_sdk) == ("scripted", [("/models", {})])


async def test_a_clients_own_request_does_not(chat, provider, through_sdk):
    call = await proxy(chat, {"model": "m", "messages": [{"role": "user", "content": "Hi"}]})
    assert [frames async for frames in call.frames()]
    assert (len(provider.requests), through_sdk) == (1, [])

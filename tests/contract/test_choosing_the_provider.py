"""A request goes to its project's provider, or along one of the project's routes."""

from contextlib import ExitStack

import pytest

from tests.access.callers import ok, register
from tests.access.conftest import browser
from tests.contract.apis import RELAYED, Messages
from tests.rig.anthropic_provider import AnthropicProvider

__all__ = ["browser"]

SHOP = "/api/projects/shop"


@pytest.fixture
def named():
    with ExitStack() as stack:
        names = ("vllm", "anthropic", "other")
        yield {name: stack.enter_context(AnthropicProvider()) for name in names}


@pytest.fixture
def start(start_gateway, named):
    """Starts a gateway with the named providers, given the APIs of some of them."""

    def start(**apis):
        providers = {name: {"base_url": each.url} for name, each in named.items()}
        for name, api in apis.items():
            providers[name]["api"] = api
        return start_gateway(providers=providers)

    return start


def models_at(named):
    asked = {name: [sent.body["model"] for sent in each.requests] for name, each in named.items()}
    return {name: models for name, models in asked.items() if models}


async def test_the_longest_route_that_matches_wins(api, start, named):
    http = await start(**dict.fromkeys(named, api.speaks))
    routes = {"claude-*": "anthropic", "claude-local-*": "other", "c*": "vllm"}
    ok(await http.put(SHOP, json={"provider": "vllm", "routes": routes}))

    for model in ("claude-big", "claude-local-1", "qwen"):
        ok(await api.post(http, api.asking(model=model)))

    assert models_at(named) == {
        "anthropic": ["claude-big"],
        "other": ["claude-local-1"],
        "vllm": ["qwen"],
    }


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/messages/count_tokens"])
async def test_a_project_that_names_a_provider_reaches_no_other(start, named, provider, path):
    http, api = await start(), Messages()
    ok(await http.put(SHOP, json={"provider": "vllm"}))

    answer = await http.post(path, json=api.asking(), headers={"X-Conversation-Id": "ada:shop:1"})

    assert (answer.status_code, api.is_error(answer.json())) == (400, True)
    assert (models_at(named), provider.requests) == ({}, [])


async def test_a_named_provider_may_speak_several_apis(start_gateway, named, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_PROVIDERS__ANTHROPIC__BASE_URL", named["anthropic"].url)
    monkeypatch.setenv("CHATLEDGER_PROVIDERS__VLLM__BASE_URL", named["vllm"].url)
    monkeypatch.setenv("CHATLEDGER_PROVIDERS__VLLM__API", "chat,anthropic")
    http = await start_gateway()
    ok(await http.put(SHOP, json={"provider": "vllm"}))

    ok(await Messages().post(http))

    assert models_at(named) == {"vllm": ["m"]}


async def test_the_default_provider_may_speak_every_api(start_gateway, provider, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_PROVIDER_API", "chat,responses,anthropic")
    http = await start_gateway()

    for api in RELAYED:
        ok(await api.post(http))

    assert [request.path for request in provider.requests] == [api.path for api in RELAYED]


async def test_a_project_that_names_no_provider_reaches_anthropic(start, named):
    ok(await Messages().post(await start()))

    assert models_at(named) == {"anthropic": ["m"]}


@pytest.mark.parametrize(
    "setting", [{"routes": {"*": "anthropic"}}, {"forward_headers": ["openai-project"]}], ids=str
)
async def test_only_the_operator_sets_routes_and_headers(start, browser, monkeypatch, setting):
    monkeypatch.setenv("CHATLEDGER_OPEN_REGISTRATION", "true")
    operator = await start()
    eve = await register(await browser(operator))
    ok(await eve.put("/api/projects/hers", json={}))

    assert (await eve.put("/api/projects/hers", json=setting)).status_code == 403
    ok(await operator.put("/api/projects/hers", json=setting))

"""What the environment says of proxies and headers reaches the wire, and cookies do not."""

import asyncio

import pytest

from chatledger.domain.values import encode
from chatledger.models.provider import COMPLETIONS, ProviderRequest
from tests.models.test_remote import BODY, KEY, ask, connect, provider, relay
from tests.rig.provider import Gate, ScriptedProvider, Status
from tests.rig.waiting import eventually

__all__ = ["connect", "provider"]

WHOLE = {"choices": [{"message": {"content": "Hel"}}]}


@pytest.mark.parametrize(("exempt", "text"), [("", "Hel"), ("127.0.0.1", "re: hi")])
async def test_a_proxy_is_used_unless_the_host_is_exempt(connect, monkeypatch, exempt, text):
    with ScriptedProvider() as proxy:
        proxy._script_for = lambda _: [Status(200, body=WHOLE)]
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", exempt)
        assert await ask(connect()) == (text, None)
        assert (b"Hel" in await relay(connect())) == (text == "Hel")


async def test_the_sdks_variables_become_headers(provider, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a:b\nX-Cost: c")
    await ask(connect(openai_api_key=KEY))
    headers = provider.requests[0].headers
    names = ("openai-organization", "x-team", "x-cost", "authorization")
    assert [headers[name] for name in names] == ["org-1", "a:b", "c", f"Bearer {KEY}"]


async def test_a_base_url_keeps_its_query_and_its_login(provider, connect):
    await ask(connect(openai_base_url=provider.url.replace("//", "//a:b@") + "/?api-version=1"))
    (request,) = provider.requests
    assert request.path == "/v1/chat/completions?api-version=1"
    assert request.headers["authorization"] == "Basic YTpi"


async def test_a_redirect_to_another_server_does_not_carry_the_key(provider, connect):
    with ScriptedProvider() as other:
        provider.queue(Status(307, {"Location": f"{other.url}/chat/completions"}))
        assert await ask(connect(openai_api_key=KEY)) == ("re: hi", None)
    assert "authorization" not in other.requests[0].headers


async def test_nor_does_it_carry_a_key_in_any_other_header(provider, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"api-key: {KEY}")
    with ScriptedProvider() as other:
        provider.queue(Status(307, {"Location": f"{provider.url}/chat/completions?again"}))
        provider.queue(Status(307, {"Location": f"{other.url}/chat/completions"}))
        await relay(connect(openai_api_key=KEY), key_header="x-api-key")
    assert [request.headers["x-api-key"] for request in provider.requests] == [KEY, KEY]
    assert other.requests[0].body == BODY
    assert KEY not in str(other.requests[0].headers)


@pytest.mark.parametrize("key", [None, KEY])
async def test_a_named_provider_gets_nothing_of_the_default_ones(
    provider, connect, monkeypatch, key
):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Api-Key: secret\nAuthorization: secret")
    model = connect(named=True, openai_api_key=key)
    await ask(model)
    await relay(model)
    sent = [request.headers for request in provider.requests]
    assert [each.get("authorization") for each in sent] == [key and f"Bearer {key}"] * 2
    assert "secret" not in str(sent)


async def test_a_blank_variable_is_no_header(provider, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "")
    await ask(connect())
    assert "openai-organization" not in provider.requests[0].headers


async def test_a_clients_query_joins_the_base_urls_and_cannot_change_it(provider, connect):
    model = connect(openai_base_url=f"{provider.url}?api-version=1")
    await relay(model, query="beta=true&api-version=2")
    assert provider.requests[0].path == "/v1/chat/completions?beta=true&api-version=1"


async def test_no_cookie_is_kept(provider, connect):
    provider.queue(Status(200, {"Set-Cookie": "a=b"}, WHOLE))
    await ask(model := connect())
    await ask(model)
    assert "cookie" not in provider.requests[1].headers


async def test_one_connection_serves_call_after_call(provider, connect):
    await ask(model := connect())
    (connection,) = provider._connections
    provider.queue(Status(429))
    await ask(model)
    await ask(model, BODY | {"stream": False})
    await relay(model)
    await model.catalogue()
    assert provider._connections == {connection}


@pytest.mark.parametrize("body", [BODY, encode(BODY)], ids=["own", "relayed"])
async def test_giving_up_on_an_error_that_stalls_hangs_up(provider, connect, body):
    provider.queue(Status(500, {"Content-Length": 100}, b"{"), Gate(), b"")
    with pytest.raises(TimeoutError) as _keeps_the_response_alive:
        await asyncio.wait_for(connect().send(ProviderRequest(COMPLETIONS, body)), 0.5)
    await eventually(lambda: provider.requests[0].closed)

"""Request headers pass by family, and the operator can name more."""

from tests.access.callers import ok
from tests.contract.conftest import PROVIDER_KEY
from tests.gateway.client import KEY

FAMILIES = {
    "anthropic-beta": "one,two",
    "anthropic-novel": "1",
    "openai-beta": "x=v2",
    "openai-novel": "1",
    "x-openai-subagent": "review",
    "x-codex-turn-state": "opaque",
    "session-id": "s1",
    "thread-id": "t1",
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "user-agent": "agent/1.0",
}
ON_REQUEST = {
    "openai-organization": "private-organization",
    "openai-project": "private-project",
    "anthropic-workspace-id": "private-workspace",
    "x-stainless-os": "private-system",
    "x-forwarded-email": "private-address",
}
NEVER = {
    "authorization": f"Bearer {KEY}",
    "x-api-key": KEY,
    "proxy-authorization": "Basic private-password",
    "cookie": "session=private-cookie",
    "x-conversation-id": "ada:shop:first",
    "x-chatledger-side": "false",
}


def passed(headers, request):
    return {name for name, value in headers.items() if request.headers.get(name) == value}


async def test_headers_pass_by_family_and_the_rest_stop(api, http, provider):
    ok(await api.post(http, headers=FAMILIES | ON_REQUEST | NEVER))

    (request,) = provider.requests
    assert passed(FAMILIES | ON_REQUEST | NEVER, request) == FAMILIES.keys()
    assert PROVIDER_KEY in str(request.headers)


async def test_one_requests_headers_do_not_go_with_the_next(api, http, provider):
    ok(await api.post(http, headers=FAMILIES))
    ok(await api.post(http))

    assert not passed(FAMILIES, provider.requests[1])


async def test_a_project_can_name_more_headers(api, http, provider):
    ok(await http.put("/api/projects/shop", json={"forward_headers": list(ON_REQUEST)}))

    ok(await api.post(http, headers=ON_REQUEST))

    assert passed(ON_REQUEST, provider.requests[0]) == ON_REQUEST.keys()


async def test_no_project_can_have_a_credential_passed_on(api, http, provider):
    """The setting may be refused or ignored."""
    for name in NEVER:
        setting = await http.put("/api/projects/shop", json={"forward_headers": [name]})
        assert setting.status_code in (200, 400, 422)

        ok(await api.post(http, headers=NEVER))

        assert not passed(NEVER, provider.requests[-1])
        assert KEY not in str(provider.requests[-1].headers)

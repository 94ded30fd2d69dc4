import re

from chatledger_services.gateway.access import OPEN_PATHS
from tests.gateway.client import CHAT, KEY, problem


async def test_every_route_but_health_refuses_a_missing_or_wrong_key(http):
    del http.headers["Authorization"]
    document = (await http.get("/openapi.json")).json()
    closed = [
        (method, re.sub(r"\{\w+\}", "a:b:c", path))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        if operation["security"]
    ]
    assert {p for p in document["paths"] if p in OPEN_PATHS} == {"/healthz", "/readyz"}
    assert ("get", "/metrics") in closed

    for method, path in [*closed, ("get", "/no/such/route")]:
        for given in ({}, {"Authorization": "Bearer é".encode()}, {"Authorization": KEY}):
            response = await http.request(method, path, headers=given, params={"token": KEY})
            assert problem(response, 401)["code"] == "unauthorized"
            assert response.headers["www-authenticate"] == "Bearer"
    assert [(await http.get(path)).status_code for path in OPEN_PATHS] == [200] * 4


async def test_a_refused_request_writes_nothing(http):
    await http.post(f"{CHAT}/turns", json={"content": "Hi"}, headers={"Authorization": "Bearer x"})

    assert (await http.get(f"{CHAT}/events")).json() == {"items": [], "next": None}


async def test_the_openapi_document_defines_every_schema_it_names(http):
    response = await http.get("/openapi.json")

    named = set(re.findall(r"#/components/schemas/(\w+)", response.text))
    assert "MemoryPolicy" in named
    assert named <= response.json()["components"]["schemas"].keys()

import asyncio

from tests.gateway.client import CHAT, KEY, problem

BAD_BODIES = [
    (b'{"content": "Hi"', "not valid JSON"),
    (b'{"content": "\xff"}', "UTF-8"),
    (b'{"content": "\\ud83d"}', "not valid JSON"),
    (b'{"content": "Hi", "params": {"n": NaN}}', "not valid JSON"),
    (b'{"content": "Hi", "params": {"n": %s}}' % (b"9" * 5000), "not valid JSON"),
    (b'{"content": %s}' % (b"[" * 100_000), "nested"),
    (b'{"content": %s}' % (b"[" * 300 + b"]" * 300), "nested"),
    (b'{"content": "Hi", "params": {"a": %s}}' % (b"[" * 300 + b"]" * 300), "nested"),
    (b"[]", "JSON object"),
    (b"", "question"),
    (b'{"content": ""}', "empty"),
    (b'{"content": 5}', "content"),
    (b'{"content": "Hi", "strem": true}', "`strem`"),
    (b'{"content": "Hi", "stream": "yes"}', "stream"),
    (b'{"content": "Hi", "on_busy": "wait"}', "on_busy"),
    (b'{"content": "Hi", "turn_id": ""}', "turn_id"),
    (b'{"content": "Hi", "messages": []}', "not both"),
    (b'{"messages": [{"role": "robot", "content": "Hi"}]}', "robot"),
    (b'{"messages": [{"role": "tool", "tool_call_id": "c", "content": "1"}]}', "call"),
]
BAD_URLS = [
    ("/api/conversations/ada/window", "user:project:session"),
    ("/api/conversations/ada:no%20slug:s/window", "slug"),
    ("/api/conversations/a%0Ab:shop:s/window", "must not hold"),
    ("/api/conversations/ada:shop:first%2Fwindow", "'/'"),
    ("/api/conversations/%FF:shop:s/window", "UTF-8"),
    ("/api/conversations?user=%FF", "UTF-8"),
    (f"{CHAT}/messages?limit=0", "limit"),
    (f"{CHAT}/messages?since=yesterday", "since"),
    (f"{CHAT}/messages?cursor=x", "cursor"),
    (f"{CHAT}/events?after=-1", "after"),
    (f"{CHAT}/window?max_messages=-1", "max_messages"),
    ("/api/chat/stream?userId=ada&projectId=shop&q=Hi", "sessionId"),
]


async def test_bad_input_is_a_400_that_names_the_cause_and_writes_nothing(http):
    for body, cause in BAD_BODIES:
        response = await http.post(f"{CHAT}/turns", content=body)
        assert cause in problem(response, 400)["detail"], body[:60]
    for url, cause in BAD_URLS:
        assert cause in problem(await http.get(url), 400)["detail"], url

    assert (await http.get("/api/status")).json()["log"]["commits"] == 0


async def test_unknown_routes_and_methods_are_problems_too(http):
    assert problem(await http.get("/nowhere"), 404)["code"] == "not_found"
    response = await http.put(f"{CHAT}/turns")
    assert problem(response, 405)["code"] == "method_not_allowed"
    assert response.headers["allow"] == "POST"


async def test_head_on_an_event_stream_leaves_the_connection_usable(http):
    response = await http.head(f"{CHAT}/events", headers={"Accept": "text/event-stream"})

    assert response.status_code == 200
    assert (await http.get("/healthz", timeout=5)).status_code == 200


async def test_a_refusal_does_not_wait_for_the_body(start_gateway, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_MAX_BODY_BYTES", "1000")
    http = await start_gateway()
    key = f"Authorization: Bearer {KEY}\r\n"
    for unfinished, status in [
        (f"{key}Content-Length: 1001\r\n\r\n", b"413"),
        (f"{key}Transfer-Encoding: chunked\r\n\r\n3e9\r\n{' ' * 1001}\r\n", b"413"),
        ("Content-Length: 10\r\n\r\n", b"401"),
    ]:
        reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
        writer.write(f"POST {CHAT}/messages HTTP/1.1\r\nHost: x\r\n{unfinished}".encode())
        assert (await reader.readline()).split()[1] == status
        writer.close()
        await writer.wait_closed()

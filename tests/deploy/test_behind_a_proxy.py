"""deploy/nginx.conf with a second nginx in front of it, as a TLS proxy stands there.

Each caller has its own loopback address. Only 127.0.0.1 is one that a proxy may have.
"""

from contextlib import AsyncExitStack

import httpx
import pytest

from tests.access.callers import bearer
from tests.deploy.local_compose import ROOT
from tests.gateway.client import KEY, said
from tests.gateway.conftest import start_gateway
from tests.rig.servers import Server
from tests.rig.servers.process import HOST, find_program

__all__ = ["start_gateway"]

pytestmark = pytest.mark.needs("nginx")

OUTER = """
daemon off;
pid /scratch/nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path /scratch/body;
    proxy_temp_path /scratch/proxy;
    fastcgi_temp_path /scratch/fastcgi;
    scgi_temp_path /scratch/scgi;
    uwsgi_temp_path /scratch/uwsgi;
    server {
        listen 0.0.0.0:8080;
        underscores_in_headers on;
        location / {
            proxy_pass http://gateway-1:8000;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            proxy_set_header X-Forwarded-Proto https;
        }
    }
}
"""
LOGINS = 3


class Nginx(Server):
    def __init__(self, config, upstream_port):
        super().__init__()
        config = config.replace("/scratch", str(self.folder)).replace("/dev/stdout", str(self.log))
        config = config.replace("0.0.0.0:8080", f"{HOST}:{self.port}")
        for name in ("gateway-1", "gateway-2"):
            config = config.replace(f"{name}:8000", f"{HOST}:{upstream_port}")
        (self.folder / "nginx.conf").write_text(config)

    def command(self):
        return [find_program("nginx"), "-e", "stderr", "-c", self.folder / "nginx.conf"]

    def is_ready(self):
        return self.exchange(b"not http\r\n\r\n").startswith(b"HTTP/1.1 400")


@pytest.fixture
async def caller(start_gateway, monkeypatch):
    """Opens a client at an address, of the `outer` nginx or directly of the `inner` one."""
    monkeypatch.setenv("FORWARDED_ALLOW_IPS", "*")  # As compose.yaml sets it.
    monkeypatch.setenv("CHATLEDGER_ADDRESS_LOGINS_PER_MINUTE", str(LOGINS))
    port = (await start_gateway()).base_url.port
    async with AsyncExitStack() as stack:
        inner = stack.enter_context(Nginx((ROOT / "deploy/nginx.conf").read_text(), port))
        proxies = {"inner": inner, "outer": stack.enter_context(Nginx(OUTER, inner.port))}

        async def open_(proxy, address):
            transport = httpx.AsyncHTTPTransport(local_address=address, verify=False)
            url = f"http://{HOST}:{proxies[proxy].port}"
            client = httpx.AsyncClient(base_url=url, transport=transport, timeout=30)
            return await stack.enter_async_context(client)

        yield open_


def log_in(client, headers=None):
    return client.post("/api/session", json={"key": KEY}, headers=headers)


async def test_cookies_are_secure_if_the_proxy_says_https_and_not_if_a_stranger_does(caller):
    through_both = await log_in(await caller("outer", "127.0.0.2"))
    direct = await log_in(await caller("inner", "127.0.0.2"), {"X-Forwarded-Proto": "https"})

    assert "; Secure" in through_both.headers["Set-Cookie"]
    assert "Secure" not in direct.headers["Set-Cookie"]


@pytest.mark.parametrize("proxy", ["outer", "inner"])
async def test_each_caller_has_a_limit_of_its_own_which_no_header_lifts(caller, proxy):
    for address in ("127.0.0.2", "127.0.0.3"):
        client = await caller(proxy, address)
        claims = [f"192.0.2.{number}" for number in range(LOGINS + 1)]
        answers = [
            await log_in(client, {"X-Forwarded-For": claim, "X_Forwarded_For": claim})
            for claim in claims
        ]
        assert [answer.status_code for answer in answers] == [200] * LOGINS + [429]


async def test_a_session_id_header_names_the_conversation(caller):
    client, headers = await caller("outer", "127.0.0.2"), bearer(KEY) | {"session_id": "first"}

    answer = await client.post("/v1/chat/completions", json=said("Hi"), headers=headers)

    assert answer.headers["X-Conversation-Id"] == "anonymous:default:first"

"""The deployment that compose.yaml describes, run as local processes."""

import json
import re
import socket

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from chatledger import Settings
from tests.deploy.local_compose import ROOT, compose_up, read_services
from tests.rig.provider import MODEL, Gate
from tests.rig.servers.process import HOST
from tests.rig.waiting import eventually_sync

# NATS would read this password as a number, if compose.yaml did not quote it.
SECRETS = {
    "CHATLEDGER_ADMIN_KEY": "the-admin-key-of-a-test-on-loopback",
    "NATS_PASSWORD": "12e45678",
    "POSTGRES_PASSWORD": "0123abcd",
}
CHAT = "/api/conversations/ada:shop:first"
NODES = ("nats-1", "nats-2", "nats-3")


@pytest.mark.parametrize("name", SECRETS)
def test_a_secret_has_no_default_and_the_example_leaves_it_empty(name):
    with pytest.raises(KeyError, match=name):
        read_services({key: value for key, value in SECRETS.items() if key != name})
    assert f"{name}=" in (ROOT / ".env.example").read_text().splitlines()


def test_a_gateway_is_given_time_to_drain():
    grace = read_services(SECRETS)["gateway-1"]["stop_grace_period"]
    assert float(grace.removesuffix("s")) > Settings().drain_seconds


def test_only_nginx_is_published_and_only_on_loopback():
    published = {name: s["ports"] for name, s in read_services(SECRETS).items() if "ports" in s}
    assert published == {"nginx": ["127.0.0.1:8000:8080"]}


@pytest.mark.needs("nginx", "postgresql")
def test_the_deployment_serves_turns_through_nginx(provider):
    """One test in steps, since starting eleven processes is most of its cost."""
    dotenv = SECRETS | {"OPENAI_BASE_URL": provider.url, "CHATLEDGER_MODEL": MODEL}
    headers = {"Authorization": f"Bearer {SECRETS['CHATLEDGER_ADMIN_KEY']}"}
    with (
        compose_up(dotenv) as (network, containers),
        httpx.Client(base_url=network.url("nginx", 8080), headers=headers, timeout=30) as http,
    ):
        a_delta_arrives_while_the_model_is_still_speaking(http, provider)
        a_websocket_passes(http)
        bodies_pass_up_to_64_mb(http, containers["nginx"])
        alerts_name_metrics_that_exist(http, network)
        the_log_is_flushed_and_held_three_times(network)
        nats_refuses_a_client_without_the_password(network)
        a_dead_gateway_is_passed_over_and_no_query_is_logged(http, containers)


def a_delta_arrives_while_the_model_is_still_speaking(http, provider):
    provider.queue("Hel", gate := Gate(), "lo")
    with http.stream("POST", f"{CHAT}/turns", json={"content": "Hi", "stream": True}) as response:
        for line in response.iter_lines():
            if line == "event: turn.delta":
                gate.open()
    assert contents(http.get(f"{CHAT}/messages")) == ["Hi", "Hello"]


def a_websocket_passes(http):
    url = str(http.base_url.copy_with(scheme="ws", path="/v1/responses"))
    key = {"Authorization": http.headers["Authorization"]}
    with connect(url, additional_headers=key, proxy=None) as responses:
        responses.send(json.dumps({"type": "response.create", "input": "Hi"}))
        assert json.loads(responses.recv(30))["type"] == "response.created"


def bodies_pass_up_to_64_mb(http, nginx):
    message = {"role": "user", "content": "x" * 2 * 2**20}
    http.post(f"{CHAT}-large/messages", json={"messages": [message]}).raise_for_status()

    def answer_to_a_body_of(size):
        head = f"POST {CHAT}/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
        return nginx.exchange(f"{head}Content-Length: {size}\r\n\r\n".encode())

    assert answer_to_a_body_of(64 * 2**20).startswith(b"HTTP/1.1 100")
    assert answer_to_a_body_of(64 * 2**20 + 1).startswith(b"HTTP/1.1 413")


def alerts_name_metrics_that_exist(http, network):
    exposed = set()
    for name in ("gateway-1", "gateway-2", "history"):
        page = http.get(f"{network.url(name, 8000)}/metrics").raise_for_status().text
        for family in text_string_to_metric_families(page):
            exposed |= {word for sample in family.samples for word in (sample.name, *sample.labels)}
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"]
    queries = " ".join(rule["expr"] for rule in group["rules"])
    metrics_and_labels = re.findall(r"chatledger_\w+|\w+(?==\")|(?<=by \()\w+", queries)
    assert set(metrics_and_labels) - exposed == {"job"}  # Prometheus adds that one.
    assert http.get("/metrics").status_code == 404


def the_log_is_flushed_and_held_three_times(network):
    for node in NODES:
        report = httpx.get(f"{network.url(node, 8222)}/jsz?streams=true&config=true").json()
        assert report["config"]["sync_always"]
        streams = report["account_details"][0]["stream_detail"]
        assert {stream["config"]["num_replicas"] for stream in streams} == {3}


def nats_refuses_a_client_without_the_password(network):
    with socket.create_connection((HOST, network.ports["nats-1", 4222]), 10) as client:
        client.sendall(b"CONNECT {}\r\nPING\r\n")
        with client.makefile("rb") as answers:
            assert b"Authorization Violation" in answers.read()


def a_dead_gateway_is_passed_over_and_no_query_is_logged(http, containers):
    containers["gateway-1"].kill()
    for _ in range(4):
        page = http.get(f"{CHAT}/messages?limit=777&order=desc")
        assert contents(page) == ["Hello", "Hi"]
    log = containers["nginx"].log
    eventually_sync(lambda: '"upstream_status":"502, 200"' in log.read_text())
    assert "limit=777" not in log.read_text()


def contents(response):
    return [message["content"] for message in response.raise_for_status().json()["items"]]

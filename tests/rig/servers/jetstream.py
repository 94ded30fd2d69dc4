"""NATS with JetStream, alone or as a cluster, flushing every write as in production."""

import json
import socket
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from itertools import permutations

from chatledger.embedded.process import find_binary
from tests.rig.servers.network import Link
from tests.rig.servers.process import HOST, Server, free_port
from tests.rig.waiting import eventually_sync


class NatsServer(Server):
    """`config` is added to the config file, and `jetstream` to its `jetstream` block."""

    def __init__(self, config="", jetstream=""):
        super().__init__()
        self.config = config
        self.jetstream = jetstream
        self.monitor_port = free_port()
        self.name = f"nats-{self.port}"
        self.url = f"nats://{HOST}:{self.port}"

    def command(self):
        (self.folder / "server.conf").write_text(f"""
            server_name: {self.name}
            listen: "{HOST}:{self.port}"
            http: "{HOST}:{self.monitor_port}"
            jetstream {{
                store_dir: "."
                sync_interval: always
                {self.jetstream}
            }}
            {self.config}
        """)
        return [find_binary(), "--config", "server.conf"]

    def is_ready(self):
        return self.name.encode() in self.exchange()

    def monitor(self, path):
        """A monitoring page such as `/jsz`, or {} if the server does not answer."""
        connection = HTTPConnection(HOST, self.monitor_port, timeout=1)
        try:
            connection.request("GET", path)
            return json.load(connection.getresponse())
        except OSError:
            return {}
        finally:
            connection.close()


class NatsCluster:
    """Three nodes. The methods act on all of them; for one, use `nodes` or `leader()`."""

    def __init__(self, config="", jetstream="", cluster=""):
        ports = [free_port() for _ in range(3)]
        self.nodes = [
            NatsServer(
                f'cluster {{ name: rig, listen: "{HOST}:{port}", routes: {json.dumps(routes)}\n'
                f"{cluster} }}\n{config}",
                jetstream,
            )
            for port, routes in zip(ports, self._routes(ports), strict=True)
        ]
        self.urls = [node.url for node in self.nodes]
        self.url = ",".join(self.urls)

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        """Return once a stream with three replicas can be placed."""
        self._each(NatsServer.start)
        eventually_sync(self._is_whole, timeout=60)
        return self

    def leader(self, stream=None, among=None):
        """The node that leads the stream, or else the cluster. Waits for an election."""
        return eventually_sync(lambda: _find_leader(among or self.nodes, stream), timeout=60)

    def lead_from(self, node, streams):
        """Hand the lead of these streams to one node."""
        body = json.dumps({"placement": {"preferred": node.name}})

        def leads(stream):
            if (leader := self.leader(stream)) is not node:
                call = f"PUB $JS.API.STREAM.LEADER.STEPDOWN.{stream} answer {len(body)}\r\n{body}"
                with socket.create_connection((HOST, leader.port), 1) as client:
                    client.sendall(f"CONNECT {{}}\r\nSUB answer 1\r\n{call}\r\n".encode())
                    with suppress(TimeoutError), client.makefile("rb") as lines:
                        any(line.startswith(b"MSG") for line in lines)
            return leader is node

        for stream in streams:
            eventually_sync(partial(leads, stream), timeout=60)

    def stop(self):
        self._each(NatsServer.stop)

    def kill(self):
        self._each(NatsServer.kill)

    def pause(self):
        self._each(NatsServer.pause)

    def resume(self):
        self._each(NatsServer.resume)

    def restart(self):
        self.stop()
        return self.start()

    def close(self):
        self._each(NatsServer.close)

    def _routes(self, ports):
        """For each node, the URLs at which it finds the others."""
        return [[f"nats://{HOST}:{port}" for port in ports]] * len(ports)

    def _each(self, action):
        for node in self.nodes:
            action(node)

    def _is_whole(self):
        followers = _raft_group(self.leader(), None).get("replicas", [])
        return sum(follower["current"] for follower in followers) == 2 and all(
            node.monitor("/healthz").get("status") == "ok" for node in self.nodes
        )


class PartitionableCluster(NatsCluster):
    """A cluster whose nodes reach each other only through links. Clients reach every node."""

    def __init__(self, config="", jetstream=""):
        self._resources = ExitStack()
        # A node that learnt another's own address would go round their link.
        dead_end = self._resources.enter_context(socket.socket())
        dead_end.bind((HOST, 0))
        hidden = f'no_advertise: true, advertise: "{HOST}:{dead_end.getsockname()[1]}"'
        super().__init__(config, jetstream, hidden)

    @contextmanager
    def cut(self, senders, receivers):
        """Inside the block, nothing that one of the `senders` says reaches the `receivers`."""
        with ExitStack() as healing:
            for (caller, called), link in self._links.items():
                if self.nodes[caller] in senders and self.nodes[called] in receivers:
                    healing.enter_context(link.cut(["out"]))
                if self.nodes[called] in senders and self.nodes[caller] in receivers:
                    healing.enter_context(link.cut(["back"]))
            yield

    @contextmanager
    def isolated(self, node, how="isolate"):
        """`isolate` cuts both ways. `deafen` cuts what the node hears, and `mute` what it says."""
        others = self.others(node)
        with (
            self.cut(others, [node] if how != "mute" else []),
            self.cut([node] if how != "deafen" else [], others),
        ):
            yield

    def others(self, node):
        return [other for other in self.nodes if other is not node]

    def close(self):
        super().close()
        self._resources.close()

    def _routes(self, ports):
        self._links = {
            (caller, called): self._resources.enter_context(Link([ports[called]]))
            for caller, called in permutations(range(len(ports)), 2)
        }
        return [
            [link.url for (caller, _), link in self._links.items() if caller == number]
            for number in range(len(ports))
        ]


def _find_leader(nodes, stream):
    return next((n for n in nodes if _raft_group(n, stream).get("leader") == n.name), None)


def _raft_group(node, stream):
    report = node.monitor("/jsz?streams=true")
    if stream is None:
        return report.get("meta_cluster", {})
    for account in report.get("account_details", []):
        for detail in account.get("stream_detail", []):
            if detail["name"] == stream:
                return detail.get("cluster", {})
    return {}

"""compose.yaml without Docker: the same commands, variables and files, as local processes.

Only addresses and mounts are rewritten, to loopback ports and to each process's own folder.
Processes that mount the same volume share it.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

import yaml

from chatledger.embedded.process import find_binary
from tests.rig.servers import PostgreSQL, Server, free_port
from tests.rig.servers.process import HOST, find_program

ROOT = Path(__file__).parents[2]
VARIABLE = re.compile(r"\$\{(\w+):([?-])(.*?)\}")


def read_services(dotenv):
    """The services, with variables filled in. A required one that is missing is a KeyError."""

    def fill(match):
        name, kind, default = match.groups()
        return dotenv[name] if kind == "?" else dotenv.get(name, default)

    return yaml.safe_load(VARIABLE.sub(fill, (ROOT / "compose.yaml").read_text()))["services"]


class Network:
    """A loopback port for each port of each service."""

    def __init__(self, names):
        self.ports = defaultdict(free_port)
        self._address = re.compile(rf"\b({'|'.join(names)}|0\.0\.0\.0|127\.0\.0\.1):(\d+)")

    def url(self, name, port):
        return f"http://{HOST}:{self.ports[name, port]}"

    def localise(self, text, own_name):
        def address(match):
            name = own_name if match[1][0].isdigit() else match[1]
            return f"{HOST}:{self.ports[name, int(match[2])]}"

        text = re.sub(r"\b0\.0\.0\.0", HOST, self._address.sub(address, text))
        return re.sub(r"(?<=--port=)\d+", lambda m: str(self.ports[own_name, int(m[0])]), text)


class Container(Server):
    """A service's process. It is ready when its own health check passes."""

    def __init__(self, name, service, network, dotenv, volumes):
        super().__init__()
        self._name, self._network = name, network
        for published in service.get("ports", []):
            self.port = network.ports[name, int(published.rpartition(":")[2])]
        self._mount(service, volumes)
        variables = {k: self._localise(v) for k, v in service.get("environment", {}).items()}
        variables = (dotenv if "env_file" in service else {}) | variables
        self._env = ["env", "-i", *(f"{key}={value}" for key, value in variables.items())]
        entrypoint = ["chatledger"] if "build" in service else []
        self._command = self._as_local([*entrypoint, *service["command"]])
        self._probe = "healthcheck" in service and self._as_local(
            service["healthcheck"]["test"][1:]
        )

    def command(self):
        return self._command

    def start(self):
        """A job, which has no health check, is run to its end."""
        return super().start() if self._probe else self.run(*self._command)

    def is_ready(self):
        return subprocess.run(self._probe, capture_output=True, check=False).returncode == 0

    def _mount(self, service, volumes):
        mounts = [volume.split(":")[:2] for volume in service.get("volumes", [])]
        mounts += [["", tmpfs.split(":")[0]] for tmpfs in service.get("tmpfs", [])]
        self._mount_points = [target for _, target in mounts]
        for source, target in mounts:
            local = Path(self._localise(target))
            if source.startswith("./"):
                local.parent.mkdir(parents=True)
                local.write_text(self._localise((ROOT / source).read_text()))
            elif source and volumes.setdefault(source, local) != local:
                local.symlink_to(volumes[source])
            else:
                local.mkdir()

    def _localise(self, text):
        for target in self._mount_points:
            text = text.replace(target, f"{self.folder}{target}")
        return self._network.localise(text, self._name)

    def _as_local(self, command):
        program, *arguments = command
        path = find_binary() if program == "nats-server" else None
        path = path or find_program(program, Path(sys.executable).parent)
        return [*self._env, os.fspath(path), *map(self._localise, arguments)]


class Database(PostgreSQL):
    """Stands in for the image, whose entry point creates the user and the database."""

    def __init__(self, name, service, network, *_):
        super().__init__()
        self.port = network.ports[name, 5432]
        self._variables = service["environment"]
        self._probe = [network.localise(word, name) for word in service["healthcheck"]["test"][1:]]

    def start(self):
        super().start()
        for statement in (
            "CREATE ROLE {POSTGRES_USER} SUPERUSER LOGIN PASSWORD '{POSTGRES_PASSWORD}'",
            "CREATE DATABASE {POSTGRES_DB}",
        ):
            self.execute(statement.format_map(self._variables))
        self.run(*self._probe)


@contextmanager
def compose_up(dotenv):
    """Start each service once those it depends on are ready. Yields the network and processes."""
    services = read_services(dotenv)
    network, containers, volumes = Network(services), {}, {}
    order = TopologicalSorter({name: each.get("depends_on", ()) for name, each in services.items()})
    order.prepare()
    with ExitStack() as stack:
        for name, service in services.items():
            kind = Container if "command" in service else Database
            containers[name] = kind(name, service, network, dotenv, volumes)
            stack.callback(containers[name].close)
        with ThreadPoolExecutor(len(services)) as pool:
            while ready := order.get_ready():
                list(pool.map(lambda name: containers[name].start(), ready))
                order.done(*ready)
        yield network, containers

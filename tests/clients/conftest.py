"""One gateway for each API that a provider may speak. Each test has its own project and model."""

import socket
from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest

from tests.clients.model import Model
from tests.clients.program import Program
from tests.clients.route import Route, running_gateway

_numbers = count(1)


@pytest.fixture(scope="package")
def gateway_for(tmp_path_factory):
    with ExitStack() as stack:
        yield cache(
            lambda api: stack.enter_context(running_gateway(api, tmp_path_factory.mktemp("up")))
        )


@pytest.fixture(scope="package")
def closed_port():
    """A port that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def model():
    with Model() as scripted:
        yield scripted


@pytest.fixture
def route(kind, model, gateway_for):
    """The route of an agent of the class `kind`, by which a test is parametrized."""
    gateway, project = gateway_for(kind.provider_api), f"project-{next(_numbers)}"
    model.strict = kind.translated
    route = Route(gateway, model, project, gateway.new_key(project), kind.translated)
    yield route
    print(*route.refusals(), sep="\n")  # They are the likely cause if the agent gave up.


@pytest.fixture
def agent(kind, route, tmp_path, closed_port):
    url = route.gateway.front.url
    with Program(kind.recipe, tmp_path, url, route.key, closed_port) as program:
        yield kind(program, route.model)

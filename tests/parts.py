"""The two parts of the suite: `--part quick` needs Python alone, and `--part rest` is all else.

A test sorts itself. It is in the rest if it uses a fixture of a system package or is parametrized
by its name, if its module starts `chatledger` processes or a cluster, or if its folder is slow.
One that runs another program by itself says so with `@pytest.mark.needs("node")`.
"""

import pytest

from tests.rig import commands
from tests.rig.servers import NatsCluster, process

SYSTEM_FIXTURES = {"postgresql", "pgvector", "mysql", "redis", "new_tab", "tab"}
SLOW_RIGS = (commands.run, commands.Command, commands.Service, NatsCluster)
SLOW_FOLDERS = {"audit", "clients", "custody", "docs", "outages", "released"}


def pytest_addoption(parser):
    parser.addoption("--part", choices=("quick", "rest"), help="run only this part of the tests")


def pytest_collection_modifyitems(config, items):
    if part := config.getoption("--part"):
        config.hook.pytest_deselected(items=[item for item in items if _part_of(item) != part])
        items[:] = [item for item in items if _part_of(item) == part]


@pytest.fixture(autouse=True)
def python_alone(request, monkeypatch):
    """Fail a test that is in the wrong part, also on a machine that has what it needs."""
    if request.config.getoption("--part") == "quick":
        monkeypatch.setattr(process, "MAY_RUN_SYSTEM_PROGRAMS", False)


def _part_of(item):
    return "rest" if _needs_more_than_python(item) or _is_slow(item) else "quick"


def _needs_more_than_python(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
    return names & SYSTEM_FIXTURES or item.get_closest_marker("needs")


def _is_slow(item):
    imported = vars(item.module).values()
    return item.path.parent.name in SLOW_FOLDERS or any(
        value is rig for value in imported for rig in SLOW_RIGS
    )

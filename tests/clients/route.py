"""The way from a program to its model: relay, gateway, relay, scripted provider."""

import json
import os
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx
import pytest

from tests.clients import invisibility
from tests.rig.commands import Service, run
from tests.rig.relay import Relay
from tests.rig.waiting import eventually_sync


@dataclass
class Gateway:
    """A running `chatledger up`, with a relay on each side of it."""

    front: Relay
    back: Relay
    admin: httpx.Client

    def new_key(self, project):
        asked = {"name": project, "roles": ["producer"], "projects": [project]}
        return self.admin.post("/api/keys", json=asked).raise_for_status().json()["key"]

    def get(self, path, **query):
        return self.admin.get(path, params=query).raise_for_status().json()

    def list(self, path, **query):
        page = self.get(path, **query)
        rest = self.list(path, **query | {"cursor": page["next"]}) if page["next"] else []
        return page["items"] + rest


@contextmanager
def running_gateway(provider_api, folder):
    """When it stops, `chatledger verify` must pass over all that it has recorded."""
    with Relay(origin=None) as back:
        settings = {
            "CHATLEDGER_DATA_DIR": str(folder / ".chatledger"),
            "OPENAI_BASE_URL": f"{back.url}/v1",
            "OPENAI_API_KEY": "the-providers-key",
            "CHATLEDGER_MODEL": "scripted",
            "CHATLEDGER_PROVIDER_API": provider_api,
            "CHATLEDGER_PROVIDERS__ANTHROPIC__BASE_URL": f"{back.url}/v1",
            "CHATLEDGER_PROVIDERS__ANTHROPIC__API_KEY": "the-providers-key",
            "CHATLEDGER_DRAIN_SECONDS": "0",
        }
        with _clean_environment(folder):
            up = Service("up", env=settings).__enter__()
        try:
            with (
                Relay(up.url) as front,
                httpx.Client(
                    base_url=up.url, headers=up.headers, trust_env=False, timeout=20
                ) as admin,
            ):
                yield Gateway(front, back, admin)
            with _clean_environment(folder):
                run("verify", env=settings)
        finally:
            up.close()


@contextmanager
def _clean_environment(folder):
    """A gateway outlives the test that starts it, so that test's clean environment is not its."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("CHATLEDGER_", "OPENAI_"))]:
            patch.delenv(name)
        patch.chdir(folder)
        yield


@dataclass
class Line:
    """A conversation or a thread: its row in the list, and the messages of all its branches."""

    row: dict
    messages: list
    threads: list = field(default_factory=list)

    @property
    def purposes(self):
        return sorted(thread.row["purpose"] for thread in self.threads)

    def thread(self, purpose):
        (only,) = (each for each in self.threads if each.row["purpose"] == purpose)
        return only

    def holding(self, text):
        """Its messages that have this text."""
        return [each for each in self.messages if text in json.dumps(each["content"])]

    def assert_says(self, *texts):
        """Each text is in one message, and those messages stand in this order."""
        places = {text: [each["id"] for each in self.holding(text)] for text in texts}
        assert all(len(ids) == 1 for ids in places.values()), places
        assert sorted(places.values()) == list(places.values()), places

    @property
    def branches(self):
        return 1 + sum(each["parent_id"] != each["id"] - 1 for each in self.messages[1:])


class Route:
    """One test's use of a gateway: its traffic, and what the ledger has recorded of it."""

    def __init__(self, gateway, model, project, key, translated=False):
        self.gateway, self.model, self.project, self.key = gateway, model, project, key
        self._translated = translated
        gateway.back.origin = model.url.removesuffix("/v1")
        self.front = gateway.front.exchanges = []
        self.back = gateway.back.exchanges = []
        self._earlier = []
        self._earlier = [each["id"] for each in self.conversations()]

    def conversations(self):
        """The conversations and threads that this test has added to its project, oldest first."""
        listed = self.gateway.list("/api/conversations", project=self.project, threads=True)
        added = (each for each in listed if each["id"] not in self._earlier)
        return sorted(added, key=lambda each: each["created_at"])

    def recorded(self):
        """The conversations that a reader finds in the list, each with its threads."""
        listed = {
            each["id"] for each in self.gateway.list("/api/conversations", project=self.project)
        }
        lines = [
            Line(each, self.gateway.list(f"{_path(each)}/messages", branch="all"))
            for each in self.conversations()
        ]
        for line in lines:
            line.threads = [each for each in lines if each.row["parent"] == line.row["id"]]
        return [line for line in lines if line.row["id"] in listed]

    def conversation(self, question):
        """The only conversation that was recorded, which the list shows by this question."""
        recorded = self.recorded()
        assert [each.row["preview"].strip('"') for each in recorded] == [question]
        return recorded[0]

    def has_delivered(self, text):
        return any(text.encode() in exchange.answer for exchange in self.front)

    def refusals(self):
        return list(dict.fromkeys(invisibility.refusals(self.front)))

    def check(self):
        """Assert that the gateway was invisible, and that it can show every request again."""
        eventually_sync(lambda: all(each.ended for each in (*self.front, *self.back)))
        with suppress(AssertionError):  # The list follows the log. What stays wrong is told below.
            eventually_sync(lambda: not any(self._record_faults()))
        faults = [*self.refusals(), *self._traffic_faults(), *self._record_faults()]
        assert not faults, "\n".join(dict.fromkeys(faults))

    def _traffic_faults(self):
        if self.model.unscripted:
            yield f"the model had no rule for {len(self.model.unscripted)} requests"
        yield from self.model.faults
        yield from invisibility.leaks(self.back, self.key)
        if self._translated:
            yield from invisibility.translation_faults(self.front, self.back, self.model)
        else:
            yield from invisibility.relay_faults(self.front, self.back)

    def _record_faults(self):
        replayed = Counter()
        for path in map(_path, self.conversations()):
            if not (check := self.gateway.get(f"{path}/verify"))["ok"]:
                yield f"{path} fails verify: {check}"
            prompts = self.gateway.list(f"{path}/prompts")
            replayed.update(_canonical(prompt["body"]) for prompt in prompts if prompt["verified"])
        got = Counter(_canonical(each.body) for each in invisibility.model_calls(self.back))
        if missing := got - replayed:
            yield f"{missing.total()} of {got.total()} requests do not replay as they were sent"


def _path(conversation):
    return f"/api/conversations/{quote(conversation['id'], safe='')}"


def _canonical(body):
    return json.dumps(body, sort_keys=True)

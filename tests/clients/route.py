"""The way from a program to its model: relay, gateway, relay, scripted provider."""

import json
import os
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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


class Route:
    """One test's use of a gateway: its traffic, and what the ledger has recorded of it."""

    def __init__(self, gateway, model, project, key, translated=False):
        self.gateway, self.model, self.project, self.key = gateway, model, project, key
        self._translated = translated
        gateway.back.origin = model.url.removesuffix("/v1")
        self.front = gateway.front.exchanges = []
        self.back = gateway.back.exchanges = []
        self._earlier = []
        self._earlier = self.conversations()

    def conversations(self):
        """The paths under `/api` of the conversations that this test has added to its project."""
        listed = self.gateway.list("/api/conversations", project=self.project)
        paths = [f"/api/conversations/{quote(each['id'], safe='')}" for each in listed]
        return [path for path in paths if path not in self._earlier]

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
        for path in self.conversations():
            if not (check := self.gateway.get(f"{path}/verify"))["ok"]:
                yield f"{path} fails verify: {check}"
            prompts = self.gateway.list(f"{path}/prompts")
            replayed.update(_canonical(prompt["body"]) for prompt in prompts if prompt["verified"])
        got = Counter(_canonical(each.body) for each in invisibility.model_calls(self.back))
        if missing := got - replayed:
            yield f"{missing.total()} of {got.total()} requests do not replay as they were sent"


def _canonical(body):
    return json.dumps(body, sort_keys=True)

"""A scripted provider that chooses each answer by what the request says, in any of the APIs.

    model.on("Fix the greeting", ToolCall("edit", "{…}", "call_edit"))
    model.on("call_edit", "I fixed it.")
    model.on_side("Write a title", "A greeting")

Titles and sub-agents race with the main line, so the order of requests decides nothing. A step is
one of `tests.rig.provider`, or a function that makes one from the request.
"""

import json
from dataclasses import dataclass, field

from tests.rig.anthropic_provider import AnthropicProvider
from tests.rig.provider import Status


@dataclass
class Rule:
    cue: str
    steps: tuple
    requests: list = field(default_factory=list, repr=False)
    """Those that it has answered."""

    @property
    def history(self):
        """The messages of the first request that it answered, as JSON text."""
        assert self.requests, f"no request was answered by the rule for {self.cue!r}"
        return _history_in(self.requests[0].body)


class Model(AnthropicProvider):
    def __init__(self, **options):
        super().__init__(**options)
        self.rules, self.side_rules = [], []
        self.unscripted = []
        """The requests that no rule was for. They got a 400."""

    def on(self, cue, *steps):
        """Answer a request in whose history `cue` comes later than any other rule's."""
        self.rules.append(Rule(cue, steps))
        return self.rules[-1]

    def on_side(self, cue, *steps):
        """Answer a request that has `cue` anywhere, whatever history it quotes."""
        self.side_rules.append(Rule(cue, steps))
        return self.side_rules[-1]

    def _script_for(self, request):
        self.forget_scripts()
        if "model" in request.body and "count_tokens" not in request.path:
            if rule := self._rule_for(request.body):
                rule.requests.append(request)
                self.queue(*(step(request) if callable(step) else step for step in rule.steps))
            else:
                self.unscripted.append(request)
                self.queue(Status(400))
        return super()._script_for(request)

    def _rule_for(self, body):
        whole, history = json.dumps(body), _history_in(body)
        if side := next((rule for rule in self.side_rules if rule.cue in whole), None):
            return side
        cued = [rule for rule in self.rules if rule.cue in history]
        return max(cued, key=lambda rule: history.rfind(rule.cue), default=None)


def _history_in(body):
    return json.dumps(body.get("messages") or body.get("input"))

"""What the model answers. It follows from the question alone, so the checker knows it too."""

import json
import random

from tests.faults.apis import messages_in
from tests.faults.transcript import last_said
from tests.rig.anthropic_provider import AnthropicProvider
from tests.rig.provider import MODEL, Cut, Pause, Status, ToolCall

WORDS = ["so ", " and", "line\n", "naïve ", "日本", "🙂", "\u2028", "data: "]
TOOLS = ("search", "clock")
WITH_TOOLS = "-tools"


def question_of(turn_id):
    return f"question {turn_id}"


def answer_to(question):
    """The chunks of a whole answer. They are numbered, so that a lost or repeated one shows."""
    dice = random.Random(question)
    return [f"{number}{dice.choice(WORDS)}" for number in range(dice.choice([2, 6, 12, 30]))]


def calls_for(question):
    """The tool calls that follow the text. A question asks for them with `WITH_TOOLS`."""
    names = TOOLS if question.endswith(WITH_TOOLS) else ()
    return [ToolCall(name, json.dumps({"about": question}), f"call_{name}") for name in names]


def breaks(question):
    """Whether the provider refuses the question, or cuts its answer off."""
    return isinstance(play(question)[-1], Status | Cut)


def play(question):
    """The provider's script, for turns and for summaries alike. A few of them break."""
    chunks = [*answer_to(question), *calls_for(question)]
    steps = [step for chunk in chunks for step in (Pause(0.03), chunk)]
    luck = random.Random(f"luck {question}").random()
    if luck < 0.02:
        return [Status(400)]
    return [*steps[:2], Cut()] if luck < 0.05 else steps


class Model(AnthropicProvider):
    """The provider of a run. It plays the same scripts in every API."""

    @property
    def environment(self):
        """The settings that make it a gateway's provider."""
        return {
            "CHATLEDGER_MODEL": MODEL,
            "CHATLEDGER_PROVIDER_API": "responses",
            "CHATLEDGER_PROVIDERS__ANTHROPIC__BASE_URL": self.url,
            "OPENAI_BASE_URL": self.url,
        }

    @property
    def prompts(self):
        return [messages_in(request) for request in self.requests]

    def _script_for(self, request):
        if request.body:
            self.queue(*play(last_said(messages_in(request))))
        return super()._script_for(request)

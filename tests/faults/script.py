"""What the model answers. It follows from the question alone, so the checker knows it too."""

import json
import random
import re

from tests.faults.apis import messages_in
from tests.faults.transcript import last_said, said_in
from tests.rig.anthropic_provider import AnthropicProvider
from tests.rig.provider import MODEL, Cut, Pause, Status, ToolCall

WORDS = ["so ", " and", "line\n", "naïve ", "日本", "🙂", "\u2028", "data: "]
TOOLS = ("search", "clock")
WITH_TOOLS = "-tools"
SECRET_PREFIX, SECRET_LETTERS = "hush", 12
SECRET = re.compile(f"{SECRET_PREFIX}[a-z]{{{SECRET_LETTERS}}}")


def question_of(turn_id):
    return f"question {turn_id}"


def answer_to(question):
    """The chunks of a whole answer. They are numbered, so that a lost or repeated one shows."""
    dice = random.Random(question)
    chunks = [f"{number}{dice.choice(WORDS)}" for number in range(dice.choice([2, 6, 12, 30]))]
    return [*(f"{secret} " for secret in SECRET.findall(question)), *chunks]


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
        return [each for each in map(messages_in, self.requests) if said_in(each)]

    def _script_for(self, request):
        """After a refusal the ledger probes with an empty request. That is refused too."""
        if request.body:
            messages = messages_in(request)
            self.queue(*play(last_said(messages)) if said_in(messages) else [Status(400)])
        return super()._script_for(request)

"""Render the request of every step of recorded agent runs through real chat templates.

    python -m benchmarks.templates RUNS.jsonl TEMPLATE.jinja...

A template raises on a shape that its model was not trained on, and a server then answers 400. Each
cell counts the requests refused. `plain` is the control: the system prompt and the last six
messages, unshaped. A template's file name stands for the model's name. It needs `jinja2`.

The figures in docs/providers.md are for the templates of llama-cpp-python 0.3.38, and Gemma 3's
from TRL 1.21.0, under four memory policies.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from chatledger.domain.commands.end_turn import CompleteTurn
from chatledger.domain.deltas import CallMetadata
from chatledger.domain.projects import Project
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.values import Json
from tests.memory.story import Story

POLICIES = {
    "default": {},
    "max_tokens": {"max_tokens": 3000, "summary": False},
    "max_messages": {"max_messages": 6, "summary": False},
    "summary": {"summary": {"after": 8, "keep": 3}},
}
CONTROL = "plain"


def load(path: Path) -> Template:
    """Set Jinja up as `transformers` does, and so vLLM and SGLang."""

    def raise_exception(message: str) -> NoReturn:
        raise TemplateError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = json.dumps
    environment.globals |= {
        "raise_exception": raise_exception,
        "strftime_now": datetime.now(UTC).strftime,
    }
    return environment.from_string(path.read_text(encoding="utf-8"))


def as_served(message: Json) -> Json:
    """Servers parse a call's arguments, and give a template "" for null content."""
    served = message | {"content": message.get("content") or ""}
    if calls := message.get("tool_calls"):
        functions = [call["function"] for call in calls]
        served["tool_calls"] = [
            call | {"function": function | {"arguments": json.loads(function["arguments"])}}
            for call, function in zip(calls, functions, strict=True)
        ]
    return served


def render(template: Template, messages: list[Json]) -> str:
    served = [as_served(message) for message in messages]
    return template.render(
        messages=served, add_generation_prompt=True, bos_token="<s>", eos_token="</s>"
    )


def requests(run: list[Json], policy: str, model: str) -> Iterator[list[Json]]:
    """The messages that the model is sent before each of its answers."""
    answers = [at for at, message in enumerate(run) if message["role"] == "assistant"]
    if policy == CONTROL:
        yield from ([run[0], *run[max(1, at - 6) : at]] for at in answers)
        return
    prompt = PromptBuilder(Project.parse({"memory": POLICIES[policy]}), "sent", {"model": model})
    story, told = Story(run[0]), 1
    for at in answers:
        yield story.ask(prompt, *run[told:at]).messages
        story.when(CompleteTurn(story.state.running.id, "owner", run[at], CallMetadata()))
        told = at + 1
        if policy == "summary" and (job := story.claim(prompt)):
            story.settle(job, "The customer and the agent have talked about a booking.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "runs", type=Path, help="JSON Lines whose `messages` open with a system one"
    )
    parser.add_argument("templates", type=Path, nargs="+")
    arguments = parser.parse_args()
    runs = [json.loads(line)["messages"] for line in arguments.runs.read_bytes().splitlines()]
    columns = [*POLICIES, CONTROL]
    causes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    print(f"| Template | Steps | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
    for path in arguments.templates:
        template, refused, steps = load(path), Counter[str](), Counter[str]()
        for policy in columns:
            for messages in (each for run in runs for each in requests(run, policy, path.stem)):
                steps[policy] += 1
                try:
                    render(template, messages)
                except TemplateError as error:
                    refused[policy] += 1
                    if policy != CONTROL:
                        causes[path.stem][str(error)] += 1
        cells = " | ".join(f"{refused[policy]:,}" for policy in columns)
        print(f"| {path.stem} | {steps[CONTROL]:,} | {cells} |", flush=True)
    for name, counts in causes.items():
        print(*(f"{name}: {n:,} times: {cause}" for cause, n in counts.items()), sep="\n")
    sys.exit(bool(causes))


if __name__ == "__main__":
    main()

"""What the model would get now, worked out by the rules of a real turn, with nothing written."""

from datetime import datetime

from msgspec.structs import replace

from chatledger.domain.commands.writes import add_message, expire_if_idle, with_opening_line
from chatledger.domain.decide import Decision
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.requests import Request
from chatledger.domain.state import Conversation


def preview(state: Conversation, prompt: PromptBuilder, now: datetime) -> Request:
    """Variables that `prompt` lacks are taken from the latest turn."""
    if state.closed or state.erased:
        return Request(prompt.source, prompt.params, [], tokens=0)
    trial = Decision(state, now)
    expire_if_idle(trial, prompt.project)
    for message in with_opening_line(state, prompt.project, []):
        add_message(trial, message)
    if state.variables:
        prompt = replace(prompt, variables=state.variables | prompt.variables)
    return prompt.assemble(trial.state)

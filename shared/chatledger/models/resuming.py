"""Assembling a model call whose chunks arrive one at a time, each at any process."""

from typing import Any

from chatledger.domain.deltas import Delta, as_message, join
from chatledger.domain.values import Json
from chatledger.models.assembly import SOURCES, Assembler

_FACTS = ("model", "usage", "finish_reason")


def read_on(chunks: list[Any], draft: Delta, carry: Json) -> tuple[Delta, Json]:
    """What `chunks` add to `draft`, and the little that the next process must know besides it."""
    assembler = Assembler()
    first = assembler.choice(0)
    said = as_message({**draft, "text": "", "reasoning": draft.get("reasoning", "")[:1]})
    said.pop("tool_calls", None)
    sources = {name: said.pop(name) for name in SOURCES if name in said}
    assembler.feed({"choices": [{"delta": said}], **sources})
    first.resume(draft.get("tool_calls", []), carry)
    for name in _FACTS:
        setattr(assembler, name, carry.get(name))

    delta: Delta = {}
    for chunk in chunks:
        delta = join(delta, assembler.feed(chunk))
    facts = {name: getattr(assembler, name) for name in _FACTS}
    return delta, {name: value for name, value in (facts | first.leftovers()).items() if value}

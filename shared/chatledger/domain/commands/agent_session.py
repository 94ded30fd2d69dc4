"""Rules for an agent's session: a list of Responses items that its framework keeps in step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from chatledger.domain.alignment import normalise_entry, normalise_message
from chatledger.domain.commands.branches import move_head
from chatledger.domain.commands.writes import (
    append_message,
    expire_if_idle,
    require_idle,
    require_open,
)
from chatledger.domain.decide import Decision
from chatledger.domain.events import MemoryCleared
from chatledger.domain.memory import undeleted
from chatledger.domain.messages import as_messages
from chatledger.domain.projects import Project
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.quotes import NOTED, is_quotation, without_quotations
from chatledger.domain.prompt.shape import JoinedMessage
from chatledger.domain.prompt.wire import for_log, items_of
from chatledger.domain.state import Conversation, Entry, ShortenedMessage
from chatledger.domain.values import Json, clone
from chatledger.domain.wire.kept import keeping
from chatledger.domain.wire.responses import API, kind_of, messages_of

_FORMAT_1_ITEMS = "openai_agents_items"
"""Where log format 1 has a message's items, in its metadata."""
_COMPACTION = {"role": "assistant", "content": "[compaction]", "metadata": {"pinned": True}}


@dataclass(frozen=True, slots=True)
class AddSessionItems:
    """Add items as one commit. With `replaces`, they are a compaction of all before them."""

    items: Sequence[Json]
    project: Project
    replaces: bool = False

    def decide(self, decision: Decision) -> None:
        require_open(decision.state)
        require_idle(decision.state)
        expire_if_idle(decision, self.project)
        if self.replaces and decision.state.remembers:
            decision.emit(MemoryCleared(reason="compacted"))
        state = decision.state
        items = without_quotations(self.items)
        is_cleared = state.last_id > 0 and not state.remembers
        compacts = self.replaces or (is_cleared and "compaction" in map(kind_of, items))
        messages = _stored_form(items, compacts=compacts)
        for message in messages[_recorded_by_a_turn(state.memory.recent, messages) :]:
            append_message(decision, message)


@dataclass(frozen=True, slots=True)
class PopSessionItem:
    """Take the newest item off the active branch. Others of its message stay, in a new one."""

    def decide(self, decision: Decision) -> Json | None:
        require_idle(decision.state)
        for entry in reversed(undeleted(decision.state.memory, decision.state.memory.entries)):
            if items := _items_in(entry.message):
                compacts = entry.message.get("content") == _COMPACTION["content"]
                move_head(decision, entry.parent, "pop")
                for message in _messages(items[:-1], compacts=compacts):
                    append_message(decision, message)
                return items[-1]
        return None


def window_items(state: Conversation, prompt: PromptBuilder, now: datetime) -> list[Json]:
    """The summary, the window and the quotations. The framework pairs calls with their results."""
    expire_if_idle(trial := Decision(state, now), prompt.project)
    memory, request = trial.state.memory, prompt.assemble(trial.state)
    parts = list(_unjoined(request.parts))
    summary = [part for part in parts if memory.summary and part is memory.summary.entry]
    quotations = [part for part in parts if not part.id and is_quotation(part.sent)]
    shortened = {each.id: each for each in request.window if type(each) is ShortenedMessage}
    window = [
        shortened.get(entry.id, entry)
        for entry in (*memory.older, *memory.recent)
        if entry.id in shortened
        or not any(run["first"] <= entry.id <= run["last"] for run in request.left_out)
    ]
    shown = undeleted(memory, [*memory.preamble, *summary, *window, *quotations])
    items = latest_items(shown, None)
    return [*items, dict(NOTED)] if quotations else items


def latest_items(entries: Sequence[Entry], most: int | None) -> list[Json]:
    """Copies of the last `most` items in these messages, or of all."""
    backwards: list[Json] = []
    for entry in reversed(entries):
        if most is not None and len(backwards) >= most:
            break
        backwards += reversed(_items_in(entry.message))
    return backwards[:most][::-1]


def _items_in(message: Json) -> list[Json]:
    kept = (message.get("metadata") or {}).get(_FORMAT_1_ITEMS)
    items: list[Json] = clone(kept if isinstance(kept, list) else items_of(message, API))
    return items


def _stored_form(items: list[Json], *, compacts: bool) -> list[Json]:
    messages = _messages(items, compacts=compacts)
    return as_messages(messages, most=len(messages))


def _messages(items: list[Json], *, compacts: bool) -> list[Json]:
    """A compaction repeats earlier messages. As one message, it adds none of them to history."""
    whole = [keeping(_COMPACTION, API, items)] if compacts and items else messages_of(items)
    return [for_log(message) for message in whole]


def _recorded_by_a_turn(recent: Sequence[Entry], messages: Sequence[Json]) -> int:
    """How many of the messages lead up to an answer that the proxy has just recorded."""
    if not (recent and recent[-1].generated):
        return 0
    theirs = [normalise_message(message) for message in messages]
    ours = [normalise_entry(entry) for entry in recent[-len(theirs) :]]
    return next((n for n in range(len(theirs), 0, -1) if theirs[:n] == ours[-n:]), 0)


def _unjoined(parts: Sequence[Entry]) -> Iterator[Entry]:
    for part in parts:
        yield from part.members if isinstance(part, JoinedMessage) else (part,)

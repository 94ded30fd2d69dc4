"""Conversations of a ChatGPT export: a `mapping` of nodes that name their parents."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime

from chatledger.domain.transcripts import Node, Transcript
from chatledger.domain.values import Json
from chatledger.importing.chatgpt_messages import Message
from chatledger.importing.sessions import Sessions
from chatledger.importing.shapes import BOOKKEEPING, EMPTY_MESSAGES, Shape, Time, with_metadata
from chatledger.importing.tool_calls import call_id
from chatledger.importing.trees import extend, parents_first, transcript


class Entry(Shape):
    """A node of the mapping. The root has no message."""

    parent: str | None = None
    message: Message | None = None

    @property
    def written(self) -> float:
        """When its message was written, or 0 if that is unknown."""
        time = self.message.create_time if self.message else None
        return time.timestamp() if time else 0


class Conversation(Shape):
    """One record of the export."""

    id: str | None = None
    conversation_id: str | None = None
    title: str | None = None
    create_time: Time = None
    current_node: str | None = None
    mapping: dict[str, Entry] | None


@dataclass(frozen=True, slots=True)
class _Aside:
    """Thinking or hidden context, which waits for the next visible message to hold it."""

    key: str
    content: Json
    earlier: "_Aside | None"


@dataclass(frozen=True, slots=True)
class _Place:
    """What an entry hands down to its children."""

    time: datetime | None
    node: int | None = None
    call: str | None = None
    aside: _Aside | None = None


def read_chatgpt(record: Json, sessions: Sessions, left_out: Counter[str]) -> Transcript | None:
    """The record as a transcript, with its branches."""
    conversation = Conversation.model_validate(record)
    left_out[BOOKKEEPING] += len(conversation.others)
    entries = conversation.mapping or {}
    tree, start = _Tree(left_out), _Place(conversation.create_time)
    places: dict[str | None, _Place] = {}
    # Newer exports have no `children`, so only the parents are trusted.
    oldest_first = sorted(entries, key=lambda key: (entries[key].written, key))
    for key in parents_first({key: entries[key].parent for key in oldest_first}, left_out):
        above, message = places.get(entries[key].parent, start), entries[key].message
        places[key] = tree.add(key, message, above) if message else above
    left_out["hidden messages that nothing follows"] += len(tree.unheld)
    session = sessions.adapted(conversation.conversation_id or conversation.id, record)
    head = places.get(conversation.current_node, start).node
    return transcript(session, tree.nodes, head, conversation.title)


class _Tree:
    def __init__(self, left_out: Counter[str]) -> None:
        self.nodes: list[Node] = []
        self.unheld: set[str] = set()
        self._left_out = left_out

    def add(self, key: str, source: Message, above: _Place) -> _Place:
        if source.is_empty:
            self._left_out[EMPTY_MESSAGES] += 1
            return above
        source.count_losses(self._left_out)
        if source.is_aside:
            self.unheld.add(key)
            return replace(above, aside=_Aside(key, source.as_aside(), above.aside))
        call = (source.is_result and above.call) or call_id(key)
        metadata = {"source_id": key, "hidden": self._hold(above.aside)}
        message = with_metadata(source.as_openai(call), metadata)
        time = source.create_time or above.time
        node = extend(self.nodes, above.node, [message], time)
        return _Place(time, node, call if source.is_call or source.is_result else None)

    def _hold(self, aside: _Aside | None) -> list[Json]:
        contents = []
        while aside:
            self.unheld.discard(aside.key)
            contents.append(aside.content)
            aside = aside.earlier
        return contents[::-1]

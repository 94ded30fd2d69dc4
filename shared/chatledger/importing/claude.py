"""Conversations of a Claude export: `chat_messages`, which in newer exports name their parents."""

from collections import Counter

from chatledger.domain.transcripts import Node, Transcript
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.importing.claude_messages import Message, as_openai
from chatledger.importing.sessions import Sessions
from chatledger.importing.shapes import BOOKKEEPING, Shape, Time
from chatledger.importing.trees import extend, parents_first, transcript

_NO_PARENT = "00000000-0000-4000-8000-000000000000"


class Conversation(Shape):
    """One record of the export."""

    uuid: str | None = None
    name: str | None = None
    created_at: Time = None
    current_leaf_message_uuid: str | None = None
    chat_messages: list[Message] | None


def read_claude(record: Json, sessions: Sessions, left_out: Counter[str]) -> Transcript | None:
    """The record as a transcript, with its branches."""
    conversation = Conversation.model_validate(record)
    left_out[BOOKKEEPING] += len(conversation.others)
    messages = _in_order(conversation.chat_messages or [])
    parents = _parents(messages)
    nodes: list[Node] = []
    ends: dict[str | None, int | None] = {}
    for key in parents_first(parents, left_out):
        time = messages[key].created_at or conversation.created_at
        steps = as_openai(key, messages[key], left_out)
        ends[key] = extend(nodes, ends.get(parents[key]), steps, time)
    head = ends.get(conversation.current_leaf_message_uuid)
    return transcript(sessions.adapted(conversation.uuid, record), nodes, head, conversation.name)


def _in_order(messages: list[Message]) -> dict[str, Message]:
    """By key, oldest first: an export does not always list messages as they were written."""
    if all(message.index is not None for message in messages):
        messages = sorted(messages, key=lambda message: message.index or 0)
    elif all(message.created_at for message in messages):
        messages = sorted(messages, key=lambda message: message.created_at or 0)
    keyed = {message.uuid or str(place): message for place, message in enumerate(messages)}
    if len(keyed) < len(messages):
        raise InvalidInput("two messages have the same uuid")
    return keyed


def _parents(messages: dict[str, Message]) -> dict[str, str | None]:
    named = {key: message.parent_message_uuid for key, message in messages.items()}
    if any(named.values()):
        return {key: None if parent == _NO_PARENT else parent for key, parent in named.items()}
    return dict(zip(messages, [None, *messages], strict=False))

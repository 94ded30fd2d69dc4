"""A conversation as it was at an earlier version, and as a whole tree."""

from contextlib import aclosing

from chatledger.domain.ids import ConversationId
from chatledger.domain.state import Conversation, TreeNeeded
from chatledger.domain.values import Json
from chatledger.errors import NotFound
from chatledger.events import read_events
from chatledger.runtime import Runtime


async def slots_at(runtime: Runtime, conversation: ConversationId, version: int) -> Json:
    """The state slots just after the event with this version."""
    slots: Json = {}
    reached = 0
    async with aclosing(read_events(runtime, conversation, 0)) as events:
        while reached < version and (event := await anext(events, None)):
            reached = event.version
            if event.type == "state.set":
                slots |= event.data["values"]
    if reached != version:
        raise NotFound(f"{conversation} has no version {version}")
    return {name: value for name, value in slots.items() if value is not None}


async def whole_state(runtime: Runtime, conversation: ConversationId) -> Conversation:
    """The current state, able to give every message of every branch."""
    snapshot = await runtime.loader.current(conversation)
    try:
        snapshot.state.whole_tree()
    except TreeNeeded:
        return (await runtime.loader.with_tree(conversation, snapshot)).lent()
    return snapshot.state

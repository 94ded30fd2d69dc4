"""Finding a turn by an id that was given out for it: a response's, an item's or a file's."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import Connection, select

from chatledger.domain.events import Event
from chatledger.domain.ids import ConversationId, key_of
from chatledger.domain.values import Json
from chatledger.domain.wire.kept import wire_of
from chatledger.views.sql.tables import conversations, issued_ids
from chatledger.views.view import same_conversation

_AT_ONCE = 500


class IssuedAt(NamedTuple):
    """The turn that gave out an id, by the version of its first event, and the turn's answer."""

    conversation: ConversationId
    version: int
    message_id: int | None = None


def ids_in(event: Event) -> Iterator[str]:
    """The ids that an event gives out. Only a codec can write a generated message's metadata."""
    said: Json | None = None
    match event.type:
        case "turn.queued" | "turn.started" if event.wire:
            yield event.turn_id
        case "model.requested" if event.call and event.stored:
            yield event.call
        case "response.deleted":
            yield deletion_of(event.response)
        case "side.delta":
            said = event.delta.get("other")
        case "turn.delta":
            said = event.other
        case "turn.completed" | "turn.cancelled" | "turn.failed" if event.generated:
            said = event.message
            if event.turn_id.startswith("resp_"):  # Again, now that it has an answer.
                yield event.turn_id
    if said:
        yield from wire_of(said).get("ids", ())


def deletion_of(turn_id: str) -> str:
    """The id under which the index holds a response's deletion."""
    return f"deletion of {turn_id}"


def find_ids(sql: Connection, generation: int, ids: Collection[str]) -> list[tuple[str, IssuedAt]]:
    """Each place where one of the ids was given out, the latest conversation last."""
    by_key, i, c = {key_of(each): each for each in ids}, issued_ids.c, conversations.c
    same = same_conversation(conversations, issued_ids)
    statement = select(i.id_key, c.conversation, i.version, i.message_id)
    statement = statement.join_from(issued_ids, conversations, same).order_by(c.updated_at)
    keys = list(by_key)
    return [
        (by_key[key], IssuedAt(ConversationId.parse(conversation), version, message_id))
        for start in range(0, len(keys), _AT_ONCE)
        for key, conversation, version, message_id in sql.execute(
            statement.where(i.generation == generation, i.id_key.in_(keys[start:][:_AT_ONCE]))
        )
    ]

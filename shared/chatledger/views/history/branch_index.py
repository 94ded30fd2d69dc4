"""Finding the conversation that a request goes on with, when the request names none.

A proxied turn records a hash of the history that its client sent. With the answer, that becomes
the conversation's `branch_key`, which the client's next request can work out from its own body.
"""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, select

from chatledger.domain.alignment import history_digests, normalise_message
from chatledger.domain.events import Event, TurnEnding
from chatledger.domain.ids import ConversationId
from chatledger.domain.messages import has_content
from chatledger.domain.values import Json, digest
from chatledger.log.encryption import Keyring, blind
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.tables import conversations

_LATEST_ANSWERS = 8
"""A request is looked up by each of its latest answers, since a client may add some itself."""
_MOST_CANDIDATES = 32


def next_branch_key(row: Row, event: Event, keyring: Keyring | None) -> str | None:
    """A conversation's `branch_key` after an event. While a turn runs, it is that of its input."""
    key: str | None = row["branch_key"]
    if event.type == "turn.started":
        return event.history and _asked(keyring, row["user_id"], row["project"], event.history)
    if key is None:
        return None
    if isinstance(event, TurnEnding) and event.message is not None:
        return _answered(keyring, key, event.message) if has_content(event.message) else None
    if event.type == "message.added" and event.turn_id is None:
        return None
    ends = ("head.moved", "memory.cleared", "conversation.closed", "conversation.removed")
    return None if event.type in ends else key


def branch_keys(
    keyring: Keyring | None, user: str, project: str, caller: str, messages: Sequence[Json]
) -> dict[str, int]:
    """The key of each branch that `messages` could extend, and how many of them it has."""
    answers = [at for at, message in enumerate(messages[:-1]) if message["role"] == "assistant"]
    return {
        _answered(keyring, _asked(keyring, user, project, history), messages[at]): at + 1
        for at, history in history_digests(caller, messages, answers[-_LATEST_ANSWERS:]).items()
    }


def longest_branches(
    sql: Connection, generation: int, lengths: Mapping[str, int]
) -> tuple[list[ConversationId], int]:
    """The idle conversations with the longest of these branches that any has, and its length."""
    c = conversations.c
    for key in sorted(lengths, key=lengths.__getitem__, reverse=True):
        query = select(c.conversation).where(
            c.generation == generation, c.branch_key == key, c.open_turns == 0
        )
        if found := sql.scalars(query.limit(_MOST_CANDIDATES + 1)).all():
            too_many = len(found) > _MOST_CANDIDATES
            return [] if too_many else [*map(ConversationId.parse, found)], lengths[key]
    return [], 0


def _asked(keyring: Keyring | None, user: str, project: str, history: str) -> str:
    return blind(keyring, f"{user}:{project}:{history}")


def _answered(keyring: Keyring | None, asked: str, answer: Json) -> str:
    return blind(keyring, asked + digest(normalise_message(answer)))

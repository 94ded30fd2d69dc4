"""The ids and lists of OpenAI's Conversations API."""

import re
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from chatledger.domain.ids import ConversationId, check_project, parse_conversation, session_id
from chatledger.domain.values import Json

_OWN_ID = re.compile(r"conv_[0-9a-f]{24}_([A-Za-z0-9_-]+)")


def new_conversation_id(user: str, project: str) -> tuple[str, ConversationId]:
    """A `conv_` id and its conversation. It spells its user and project, and so needs no index."""
    owner = urlsafe_b64encode(f"{user}:{project}".encode()).decode().rstrip("=")
    api_id = f"conv_{secrets.token_hex(12)}_{owner}"
    return api_id, ConversationId(user, project, session_id(api_id))


def conversation_of(api_id: str) -> ConversationId | None:
    """The conversation that a `conv_` id stands for, or that has this whole id."""
    with suppress(ValueError):
        if found := _OWN_ID.fullmatch(api_id):
            user, _, project = urlsafe_b64decode(f"{found[1]}==").decode().rpartition(":")
            return ConversationId(user, check_project(project), session_id(api_id))
        return parse_conversation(api_id)
    return None


def item_page(items: Sequence[Json], total: int) -> Json:
    """A list of items, the first of `total`."""
    first_id, last_id = (items[0]["id"], items[-1]["id"]) if items else (None, None)
    ends = {"first_id": first_id, "last_id": last_id, "has_more": total > len(items)}
    return {"object": "list", "data": items} | ends


def items_after(items: Iterator[Json], after: str | None, limit: int) -> list[Json] | None:
    """A page of items, and one more if there is one. None if no item has the id `after`."""
    if after is not None and not any(item["id"] == after for item in items):
        return None
    return list(islice(items, limit + 1))


def default_item_id(conversation: ConversationId, message_id: int, place: int) -> str:
    """The id of an item that came with none."""
    return f"item_{conversation.key[:16]}_{message_id}_{place}"

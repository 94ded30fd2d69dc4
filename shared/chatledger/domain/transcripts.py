"""A conversation that was held elsewhere, as an importer hands it over."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from msgspec import Struct

from chatledger.domain.messages import as_messages
from chatledger.domain.values import Json, digest, storable

MAX_TITLE = 500
_MAX_MESSAGES = 200_000

SOURCE_USER = "source_user"
"""The key in a first message's `metadata` that holds the user whom its record named."""


class Node(Struct, frozen=True):
    """One message. `parent` is the index of an earlier node, or None for a first message."""

    message: Json
    parent: int | None
    created_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Transcript:
    """A tree of messages. `head` is the index of the last node of the active branch."""

    session: str
    nodes: list[Node]
    head: int
    title: str | None = None

    @property
    def is_linear(self) -> bool:
        """Whether each message follows the one before it, up to the head."""
        chained = all(node.parent == index for index, node in enumerate(self.nodes[1:]))
        return chained and self.head == len(self.nodes) - 1

    def of_its_user(self) -> Self:
        """A copy in a session of its own, for when another user's record has the same id."""
        user = digest(source_user(self.nodes[0].message))[:12]
        return replace(self, session=f"{self.session[:240]}-{user}")

    def checked(self) -> Self:
        """A copy whose messages are known to be valid."""
        given = [node.message for node in self.nodes]
        messages = as_messages(given, most=_MAX_MESSAGES)
        nodes = [
            Node(message, node.parent, node.created_at)
            for message, node in zip(messages, self.nodes, strict=True)
        ]
        title = self.title and storable(self.title[:MAX_TITLE], "the title")
        return replace(self, nodes=nodes, title=title)


def source_user(first: Json) -> object:
    """The user whom the record of this first message named, or None."""
    return (first.get("metadata") or {}).get(SOURCE_USER)

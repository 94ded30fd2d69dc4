"""A conversation that was held elsewhere, as an importer hands it over."""

from dataclasses import dataclass
from datetime import datetime

from chatledger.domain.values import Json


@dataclass(frozen=True, slots=True)
class Node:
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

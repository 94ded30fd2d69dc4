"""What the searches hand to the ranker."""

from typing import NamedTuple


class MessageRef(NamedTuple):
    """A conversation's key, and a place among its indexed messages, counted from 0."""

    conversation: str
    position: int
    from_user: bool


class TextMatches(NamedTuple):
    """BM25 scores of the best messages, and of conversations read as one text each."""

    messages: dict[MessageRef, float]
    conversations: dict[str, float]


class PassageMatch(NamedTuple):
    """A passage near the query, by cosine similarity."""

    message: MessageRef
    similarity: float

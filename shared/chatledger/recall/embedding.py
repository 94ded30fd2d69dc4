"""Cutting messages into passages, and embedding those outside the view's transactions."""

import asyncio
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from chatledger.domain.ids import key_of
from chatledger.errors import Unavailable
from chatledger.recall.embedder import Embedder, EmbedderDown
from chatledger.recall.tables import changed_since, messages_at
from chatledger.recall.text_index import terms
from chatledger.recall.transcript import MessageRef
from chatledger.recall.vectors import lacking_vectors, save_vectors
from chatledger.recall.view import RECALL
from chatledger.support.circuit_breaker import CircuitBreaker
from chatledger.views.reader import ViewReader
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql.generations import GenerationPointer

MAX_PASSAGES = 64
MAX_SENTENCE_CHARS = 400
USER_PASSAGE_CHARS = 20
REPLY_PASSAGE_CHARS = 500
EXCERPT_CHARS = 1000
MESSAGES_AT_ONCE = 16
_CONVERSATIONS_AT_ONCE = 20
_IDLE_SECONDS = 0.5


_SENTENCE = re.compile(
    rf"\S.{{0,{MAX_SENTENCE_CHARS}}}?(?:[.!?](?=\s)|[\u3002\uff01\uff1f]|$)"
    rf"|\S.{{0,{MAX_SENTENCE_CHARS}}}",
    re.MULTILINE,
)


def passages(text: str, *, from_user: bool) -> list[str]:
    """Return slices of `text` that end with a sentence. A very long text loses its tail.

    Users drop facts in passing, and the vector of a whole message drowns them, so they get a
    passage for each sentence. Replies are long and keep to their subject, so they get fewer.
    """
    least = USER_PASSAGE_CHARS if from_user else REPLY_PASSAGE_CHARS
    # A pasted document would use up its passages on the first page, one sentence at a time.
    least = min(max(least, len(text) // MAX_PASSAGES), REPLY_PASSAGE_CHARS)
    slices = (text[start:end].strip() for start, end in _spans(text, least))
    return list(islice(filter(None, slices), MAX_PASSAGES))


def excerpt(text: str, query: str) -> tuple[int, int]:
    """The start and end of the stretch of `text` that has the most of the query's terms."""
    if len(text) <= EXCERPT_CHARS:
        return 0, len(text)
    wanted = set(terms(query))
    start, _ = max(
        _spans(text, EXCERPT_CHARS // 4),
        key=lambda span: len(wanted.intersection(terms(text[span[0] : span[1]]))),
    )
    start = min(start, len(text) - EXCERPT_CHARS)
    return start, start + EXCERPT_CHARS


def _spans(text: str, least: int) -> Iterator[tuple[int, int]]:
    start = 0
    for sentence in _SENTENCE.finditer(text):
        if sentence.end() - start >= least:
            yield start, sentence.end()
            start = sentence.end()
    yield start, len(text)


@dataclass(slots=True)
class _Cursor:
    """How far a pass over one partition has come."""

    seq: int = 0
    left_gaps: bool = False


class EmbeddingWorker:
    """Embeds messages. Storing a vector twice is harmless, so any process may do this."""

    def __init__(self, embedder: Embedder, store: ViewStore, views: ViewReader) -> None:
        self.embedder = embedder
        self.key = key_of(embedder.name)
        self.breaker = CircuitBreaker("messages cannot be embedded, and wait")
        self._store = store
        self._views = views

    async def embed(self, refs: Sequence[MessageRef]) -> None:
        """Make and store the vectors of a few messages."""
        found = await self._views.read_stale(RECALL, messages_at, refs)
        distinct = list({message.text_id: message for message in found}.values())
        cut = [passages(message.text, from_user=message.ref.from_user) for message in distinct]
        vectors = iter(await self.embedder.embed([text for texts in cut for text in texts]))
        made = [
            (m, list(islice(vectors, len(texts)))) for m, texts in zip(distinct, cut, strict=True)
        ]
        await self._store.database.write(
            lambda sql: save_vectors(sql, self._store.served(sql, RECALL), self.key, made)
        )

    async def follow(self, partitions: Iterable[int]) -> None:
        """Embed what the view takes in, until cancelled. Outages are waited out."""
        followed: GenerationPointer | None = None
        cursors: dict[int, _Cursor] = {}
        while True:
            try:
                pointer, _ = await self._store.progress(self._store.views[RECALL])
                if pointer != followed:
                    followed, cursors = pointer, {number: _Cursor() for number in partitions}
                if not any([await self._step(*each) for each in cursors.items()]):
                    await asyncio.sleep(_IDLE_SECONDS)
            except Unavailable as error:
                self.breaker.trip(error)
                await asyncio.sleep(self.breaker.seconds)

    async def _step(self, partition: int, cursor: _Cursor) -> bool:
        """A failure is left for the next pass, so that a refused message holds up no other."""
        read = self._views.read_stale
        changed = await read(RECALL, changed_since, partition, cursor.seq, _CONVERSATIONS_AT_ONCE)
        if not changed:
            if cursor.left_gaps:
                cursor.seq, cursor.left_gaps = 0, False
            return False
        refs = await read(RECALL, lacking_vectors, self.key, changed.keys())
        for start in range(0, len(refs), MESSAGES_AT_ONCE):
            try:
                await self.embed(refs[start : start + MESSAGES_AT_ONCE])
            except EmbedderDown as error:
                cursor.left_gaps = True
                self.breaker.trip(error)
                await asyncio.sleep(self.breaker.seconds)
        cursor.seq = max(changed.values())
        return True

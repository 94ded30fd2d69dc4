"""Getting an index the vectors that it lacks: from the database, or else by making them."""

import asyncio
from itertools import islice
from typing import NamedTuple

from chatledger.log.progress import ask_consumer, progress_subject
from chatledger.recall.embedding import MESSAGES_AT_ONCE, Embedding
from chatledger.recall.index import Index
from chatledger.recall.matrix import Matrix
from chatledger.recall.queries import TextId
from chatledger.recall.vectors import load_vectors
from chatledger.recall.view import RECALL
from chatledger.tasks import Tasks
from chatledger.views.store import ViewStore

_TEXTS_AT_ONCE = 400
_ASK_SECONDS = 1
_POLL_SECONDS = 0.5


class Fill(NamedTuple):
    """Work on one index, which outlasts whoever waits for it."""

    newest: asyncio.Task[None]
    """Ends when the index has the stored vectors, and those of its newest messages."""
    whole: asyncio.Task[None]


class Filler:
    """The newest messages are embedded here. A backlog is the consumer's, if one runs."""

    def __init__(self, embedding: Embedding, store: ViewStore, tasks: Tasks) -> None:
        self._embedding = embedding
        self._store = store
        self._tasks = tasks
        self._fills: dict[str, Fill] = {}

    def fill(self, index: Index) -> Fill:
        """Begin, unless the work is under way."""
        if (fill := self._fills.get(index.scope_key)) is None:
            newest = self._tasks.spawn(self._newest(index))
            whole = self._tasks.spawn(self._whole(index, newest))
            whole.add_done_callback(lambda _: self._fills.pop(index.scope_key))
            fill = self._fills[index.scope_key] = Fill(newest, whole)
        return fill

    async def _newest(self, index: Index) -> None:
        with self._embedding.pause.on_outage():
            await self._load(index, list(index.without_vectors))
            await self._make_some(index)

    async def _whole(self, index: Index, newest: asyncio.Task[None]) -> None:
        await newest
        with self._embedding.pause.on_outage():
            while index.without_vectors:
                if not (await self._from_consumer(index) or await self._make_some(index)):
                    return

    async def _from_consumer(self, index: Index) -> bool:
        pointer, _ = await self._store.progress(self._store.views[RECALL])
        subject = progress_subject(pointer.database_id, RECALL, 0)
        if not await ask_consumer(self._store.log.connection, subject, 0, _ASK_SECONDS):
            return False
        await asyncio.sleep(_POLL_SECONDS)
        return await self._load(index, list(index.without_vectors))

    async def _make_some(self, index: Index) -> bool:
        some = dict(islice(reversed(index.without_vectors.items()), MESSAGES_AT_ONCE))
        if not some or self._embedding.pause:
            return False
        await self._embedding.embed(list(some.values()))
        await self._load(index, list(some))
        for text in some:  # One that still has no vector has left the view.
            index.without_vectors.pop(text, None)
        return True

    async def _load(self, index: Index, texts: list[TextId]) -> bool:
        """Take in the stored vectors of these texts. Returns whether there were any."""
        any_found = False
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            wanted = set(texts[start : start + _TEXTS_AT_ONCE])
            stored = await self._store.database.read(load_vectors, self._embedding.key, wanted)
            for text, vector in (each for each in stored if each[0] in wanted):
                any_found = True
                index.without_vectors.pop(text, None)
                if vector is not None:
                    index.matrix = index.matrix or Matrix(len(vector))
                    index.matrix.add(text, vector)
        return any_found

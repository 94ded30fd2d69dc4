"""Searching by meaning. Whatever goes wrong with the embedder, the answer is only shorter."""

import asyncio
from itertools import islice

from chatledger.errors import Unavailable
from chatledger.log.progress import ask_consumer, progress_subject
from chatledger.recall.embedder import EmbedderDown, Vector
from chatledger.recall.embedding import MESSAGES_AT_ONCE, Embedding
from chatledger.recall.index import Index
from chatledger.recall.matches import PassageMatch
from chatledger.recall.matrix import Matrix
from chatledger.recall.pause import Pause
from chatledger.recall.queries import TextId
from chatledger.recall.ranking import NEAREST_PASSAGES
from chatledger.recall.vectors import load_vectors, nearest_in_pgvector
from chatledger.recall.view import RECALL
from chatledger.tasks import Tasks
from chatledger.views.store import ViewStore

_QUERY_CHARS = 1000
_TEXTS_AT_ONCE = 400
_ASK_SECONDS = 1


class Meaning:
    """Finds the passages nearest to a query."""

    def __init__(self, embedding: Embedding, store: ViewStore, tasks: Tasks) -> None:
        self.embedding = embedding
        self._store = store
        self._tasks = tasks
        self._pause = Pause("the embedder does not answer, so recall is by full text")
        self._filling: dict[str, asyncio.Task[None]] = {}

    async def nearest(
        self, index: Index, query: str, excluding: str, seconds: float
    ) -> list[PassageMatch]:
        """Waits `seconds` at most for the query's vector and for those that the index lacks."""
        if self._pause or not index.refs:
            return []
        asking = self._tasks.spawn(self._vector_of(query))
        waited_for: list[asyncio.Task[object]] = [asking]
        if any(text.conversation != excluding for text in index.without_vectors):
            waited_for.append(self._fill_once(index))
        try:
            await asyncio.wait(waited_for, timeout=seconds)
        finally:
            late = asking.cancel()
        if late or (vector := asking.result()) is None:
            return []
        found = await self._scan(index, vector, excluding)
        return [PassageMatch(index.refs[text], near) for text, near in found if text in index.refs]

    async def _vector_of(self, query: str) -> Vector | None:
        try:
            return (await self.embedding.embedder.embed([query[:_QUERY_CHARS]]))[0]
        except EmbedderDown as error:
            self._pause.begin(error)
            return None

    async def _scan(
        self, index: Index, vector: Vector, excluding: str
    ) -> list[tuple[TextId, float]]:
        asked = vector, NEAREST_PASSAGES, excluding
        if index.matrix:
            return index.matrix.nearest(*asked)
        key = self.embedding.key
        return await self._store.database.read(nearest_in_pgvector, key, index.scope_key, *asked)

    def _fill_once(self, index: Index) -> asyncio.Task[None]:
        if (task := self._filling.get(index.scope_key)) is None:
            task = self._filling[index.scope_key] = self._tasks.spawn(self._fill(index))
            task.add_done_callback(lambda _: self._filling.pop(index.scope_key))
        return task

    async def _fill(self, index: Index) -> None:
        """The newest messages are embedded here. A backlog is the consumer's, if one runs."""
        try:
            await self._load(index, list(index.without_vectors))
            while index.without_vectors and not self.embedding.pause:
                newest = dict(islice(reversed(index.without_vectors.items()), MESSAGES_AT_ONCE))
                await self.embedding.embed(list(newest.values()))
                if not await self._load(index, list(newest)) or await self._consumer_runs():
                    return
        except Unavailable as error:
            self.embedding.pause.begin(error)

    async def _load(self, index: Index, texts: list[TextId]) -> bool:
        """Take in the stored vectors of these texts. Returns whether there were any."""
        any_found = False
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            wanted = set(texts[start : start + _TEXTS_AT_ONCE])
            stored = await self._store.database.read(load_vectors, self.embedding.key, wanted)
            for text, vector in (each for each in stored if each[0] in wanted):
                any_found = True
                index.without_vectors.pop(text, None)
                if vector is not None:
                    index.matrix = index.matrix or Matrix(len(vector))
                    index.matrix.add(text, vector)
        return any_found

    async def _consumer_runs(self) -> bool:
        pointer, _ = await self._store.progress(self._store.views[RECALL])
        subject = progress_subject(pointer.database_id, RECALL, 0)
        return await ask_consumer(self._store.log.connection, subject, 0, _ASK_SECONDS)

"""Each scope's index, in memory. It is compared with the view before every search."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from cachetools import LRUCache

from chatledger.recall.tables import Counts, IndexedMessage, TextId, message_counts, messages_from
from chatledger.recall.text_index import TextIndex
from chatledger.recall.transcript import MessageRef, Transcript, read_line
from chatledger.recall.view import RECALL
from chatledger.support.caches import size_bounded_cache
from chatledger.support.tasks import Tasks
from chatledger.views.reader import ViewReader

if TYPE_CHECKING:
    from chatledger.recall.matrix import VectorMatrix

_CACHE_BYTES = 512 * 2**20
_CONVERSATIONS_AT_ONCE = 50


@dataclass(slots=True)
class Index:
    """The messages of one scope. It holds their terms, and not their text."""

    scope_key: str
    words: TextIndex = field(default_factory=TextIndex)
    transcript: Transcript = field(default_factory=Transcript)
    counts: dict[str, Counts] = field(default_factory=dict)
    refs: dict[TextId, MessageRef] = field(default_factory=dict)
    without_vectors: dict[TextId, MessageRef] = field(default_factory=dict)
    matrix: "VectorMatrix | None" = None
    words_weight: int = 5000

    @property
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive."""
        return self.words_weight + (self.matrix.weight if self.matrix else 0)

    def add(self, message: IndexedMessage) -> None:
        """Take in the next message of a conversation."""
        ref, day = message.ref, message.created_at.date()
        number = self.transcript.add(read_line(ref, day, message.speaker, message.text))
        self.words.add(number, ref.conversation, message.text)
        counts = self.counts_of(ref.conversation)
        self.counts[ref.conversation] = counts._replace(messages=ref.position + 1)
        self.words_weight += 1200 + 24 * self.words.lengths[number]
        if message.text_id not in self.refs:
            self.refs[message.text_id] = self.without_vectors[message.text_id] = ref

    def keep_only(self, key: str, kept: Sequence[IndexedMessage]) -> None:
        """Take out a conversation's other messages, so that they lead to no neighbour either."""
        held = {n for n, line in self.transcript.lines.items() if line.ref.conversation == key}
        gone = held - {self.transcript.number(message.ref) for message in kept}
        self.transcript.remove(gone)
        self.words.remove(gone)
        first = {message.text_id: message.ref for message in reversed(kept)}
        for refs in (self.refs, self.without_vectors):
            for text in [text for text in refs if text.conversation == key]:
                if text in first:
                    refs[text] = first[text]
                else:
                    del refs[text]

    def counts_of(self, key: str) -> Counts:
        """How far it has come in a conversation."""
        return self.counts.get(key, Counts())

    def is_within(self, counts: Mapping[str, Counts]) -> bool:
        """Whether the view has come as far as this index in every conversation."""
        return all(key in counts and counts[key] >= held for key, held in self.counts.items())


class Indexes:
    """The indexes that were used last."""

    def __init__(self, views: ViewReader, tasks: Tasks) -> None:
        self._views = views
        self._tasks = tasks
        self._cache: LRUCache[str, Index] = size_bounded_cache(_CACHE_BYTES)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def current(self, scope_key: str) -> Index:
        """The index as the view stands. A long load goes on after its caller has given up."""
        return await asyncio.shield(self._tasks.spawn(self._refresh(scope_key)))

    def forget(self, key: str) -> None:
        """Drop the index that holds the conversation with this key."""
        for scope_key in [name for name, index in self._cache.items() if key in index.counts]:
            del self._cache[scope_key]

    def forget_all(self) -> None:
        """Load each index again when it is next needed."""
        self._cache = size_bounded_cache(_CACHE_BYTES)

    async def _refresh(self, scope_key: str) -> Index:
        async with self._locks.setdefault(scope_key, asyncio.Lock()):
            cache = self._cache  # If it is dropped meanwhile, this result goes with it.
            counts = await self._views.read_stale(RECALL, message_counts, scope_key)
            index = cache.get(scope_key)
            if index is None or not index.is_within(counts):
                index = Index(scope_key)
            changed = [key for key, now in counts.items() if now != index.counts.get(key)]
            for key in index.counts.keys() & changed:
                if counts[key].withdrawals != index.counts[key].withdrawals:
                    kept = await self._views.read_stale(RECALL, messages_from, {key: 0})
                    index.keep_only(key, kept)
            for start in range(0, len(changed), _CONVERSATIONS_AT_ONCE):
                await self._load(index, changed[start : start + _CONVERSATIONS_AT_ONCE])
            for key in changed:  # Its last messages may have been withdrawn, or more have come.
                messages = max(counts[key].messages, index.counts_of(key).messages)
                index.counts[key] = counts[key]._replace(messages=messages)
            cache[scope_key] = index
            return index

    async def _load(self, index: Index, keys: list[str]) -> None:
        places = {key: index.counts_of(key).messages for key in keys}
        for message in await self._views.read_stale(RECALL, messages_from, places):
            index.add(message)
            await asyncio.sleep(0)  # Live turns share this loop.

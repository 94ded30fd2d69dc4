"""Recall: searching a user's messages, their profile, and what a turn quotes of both."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import Literal, TypedDict

from chatledger.domain.commands.profiles import (
    CorrectProfile,
    ProfileChange,
    ProfileFact,
    compose,
    facts_in,
)
from chatledger.domain.ids import ConversationId, profile_record
from chatledger.domain.projects import MemoryPolicy
from chatledger.domain.prompt.quotes import Quote, QuoteSource
from chatledger.domain.values import Timestamp, storable
from chatledger.errors import Erased, InvalidInput, LedgerError, NotFound, already_done
from chatledger.recall.embedder import make_embedder
from chatledger.recall.embedding import EmbeddingWorker, excerpt
from chatledger.recall.index import Indexes
from chatledger.recall.query import read_query
from chatledger.recall.ranking import Ranking
from chatledger.recall.tables import IndexedMessage, changes_of, messages_at
from chatledger.recall.view import RECALL, Scope
from chatledger.settings import Settings
from chatledger.store.writer import Writer
from chatledger.support.circuit_breaker import CircuitBreaker
from chatledger.support.tasks import Tasks
from chatledger.views.pages import Page
from chatledger.views.reader import ViewReader
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql.column_values import time_text

MAX_QUERY_CHARS = 4000
_LEADING_FACTS = 10
"""When room is short, this many facts come before recalled messages, and the rest after."""
MAX_HITS = 100


class RecallHit(TypedDict):
    """A past message that bears on a query."""

    conversation: str
    id: int
    role: Literal["user", "assistant"]
    content: str
    score: float
    created_at: Timestamp


class Recall:
    """Searches, profiles and quotations. All but the quotations see the caller's own writes."""

    def __init__(
        self,
        settings: Settings,
        store: ViewStore,
        catch_up: ViewCatchUp,
        views: ViewReader,
        writer: Writer,
    ) -> None:
        self._store, self._views, self._writer = store, views, writer
        self._catch_up = catch_up
        self._breaker = CircuitBreaker("the recall view is not ready, so turns go on without it")
        self._turn_seconds = settings.recall_turn_seconds
        self._vector_seconds = settings.view_wait_seconds
        self._tasks = Tasks()
        self._embedding = self._meaning = None
        if settings.embedder:
            from chatledger.recall.semantic_search import SemanticSearch  # numpy is slow to import.

            self._embedding = EmbeddingWorker(
                make_embedder(settings.embedder, settings), store, views
            )
            self._meaning = SemanticSearch(self._embedding, store, self._tasks)
        self.indexes = Indexes(views, self._tasks)

    async def page(self, scope: Scope, query: str, limit: int) -> Page[RecallHit]:
        """The scope's most relevant messages, best first."""
        if not isinstance(query, str) or not query.strip():
            raise InvalidInput("q must be the text to search for, and not empty")
        if type(limit) is not int or not 1 <= limit <= MAX_HITS:
            raise InvalidInput(f"limit must be from 1 to {MAX_HITS}, not {limit!r}")
        query = storable(shortened(query), "q")
        await self._views.wait_for(RECALL)
        hits = await self._hits(scope, query, limit, self._vector_seconds)
        return Page([_hit(message, score) for message, score in hits.items()])

    async def profile(self, scope: Scope) -> Page[ProfileFact]:
        """The scope's lasting facts."""
        await self._views.wait_for(RECALL)
        return Page([fact.as_json() for fact in compose(await self._changes(scope))])

    async def correct(
        self, scope: Scope, correction: CorrectProfile, actor: str
    ) -> Page[ProfileFact]:
        """Record a person's correction. Returns the profile after it."""
        await self._views.wait_for(RECALL)
        changes = await self._changes(scope)
        known = {fact.id for change in changes for fact in facts_in(change)}
        if unknown := [each for each in correction.retract if each not in known]:
            raise NotFound(f"this profile has no fact {unknown[0][:80]!r}")
        for number in count():
            with suppress(Erased):  # The user was erased, and has come back.
                record = profile_record(scope.user, scope.project, number)
                await self._writer.execute(record, correction, actor)
                break
        with already_done("the correction was recorded, but the profile cannot be shown yet"):
            return await self.profile(scope)

    async def quotes(
        self, conversation: ConversationId, policy: MemoryPolicy, question: str
    ) -> list[Quote]:
        """The profile and the past messages that `policy` asks for, best first.

        Of the time that a turn waits, a quarter is for the view's lag, and a half for vectors.
        """
        facts: list[Quote] = []
        recalled: list[Quote] = []
        deadline = asyncio.get_running_loop().time() + self._turn_seconds
        if self._breaker.is_open or not await self._view_answers():
            return []
        with suppress(LedgerError, TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._let_view_catch_up()
                if policy.profile:
                    changes = await self._changes(Scope.of(conversation))
                    facts = [fact.quote for fact in compose(changes)]
                if policy.recalled and question.strip():
                    recalled = await self._recalled(conversation, question, policy.recalled)
        return [*facts[:_LEADING_FACTS], *recalled, *facts[_LEADING_FACTS:]]

    @contextmanager
    def embedding(self, partitions: Sequence[int] | None) -> Iterator[None]:
        """Derive vectors in the background during the block, if there is an embedder."""
        with ExitStack() as stack:
            if self._embedding is not None:
                following = self._embedding.follow(partitions or self._store.log.partitions)
                stack.callback(self._tasks.spawn(following).cancel)
            yield

    async def close(self) -> None:
        """Stop what runs in the background."""
        await self._tasks.close()
        if self._embedding is not None:
            await self._embedding.embedder.aclose()

    async def _hits(
        self, scope: Scope, text: str, limit: int, seconds: float, asker: str = ""
    ) -> dict[IndexedMessage, float]:
        """The best messages first, outside the conversation whose key is `asker`.

        Scores mean nothing beyond one search. It waits `seconds` at most for vectors.
        """
        for _ in range(2):
            index, meaning = await self.indexes.current(scope.key), self._meaning
            query = read_query(text, index.transcript)
            near = await meaning.nearest(index, query.topic, asker, seconds) if meaning else []
            ranking = Ranking(query, index.transcript, index.words, near)
            if not (ranked := dict(ranking.best(limit, excluding=asker))):
                return {}
            # Text always comes from the view, so no cache can show what has left it.
            found = await self._views.read_stale(RECALL, messages_at, list(ranked))
            if not (withdrawn := ranked.keys() - {message.ref for message in found}):
                break
            self.indexes.forget(withdrawn.pop().conversation)  # They took the place of others.
        hits = [(message, ranked[message.ref]) for message in found if message.ref in ranked]
        return dict(sorted(hits, key=lambda hit: (hit[1], hit[0].created_at), reverse=True))

    async def _changes(self, scope: Scope) -> list[ProfileChange]:
        """What a scope's profile is composed of."""
        first = profile_record(scope.user, scope.project)
        return await self._views.read_stale(RECALL, changes_of, scope.key, str(first))

    async def _view_answers(self) -> bool:
        """A view that is half filled may hold what the user has since had forgotten."""
        try:
            async with asyncio.timeout(self._turn_seconds):
                await self._catch_up.fill(self._store.views[RECALL])
        except (LedgerError, TimeoutError) as error:
            self._breaker.trip(error)
            return False
        return True

    async def _let_view_catch_up(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._turn_seconds / 4):
                await self._catch_up.reach_end([RECALL])

    async def _recalled(self, asker: ConversationId, question: str, count: int) -> list[Quote]:
        query = shortened(question)
        # More than are needed, since forks and greetings repeat themselves.
        hits = await self._hits(
            Scope.of(asker), query, 3 * count, self._turn_seconds / 2, asker.key
        )
        distinct: dict[str, IndexedMessage] = {}
        for message in hits:
            distinct.setdefault(message.text, message)
        best = list(distinct.values())[:count]
        return await asyncio.to_thread(lambda: [_quote(m, asker.project, query) for m in best])


def shortened(query: str) -> str:
    """A question stands before or after what was pasted with it, so keep both ends."""
    half = MAX_QUERY_CHARS // 2
    return query if len(query) <= MAX_QUERY_CHARS else f"{query[:half]}\n{query[-half:]}"


def _hit(message: IndexedMessage, score: float) -> RecallHit:
    return {
        "conversation": message.conversation,
        "id": message.id,
        "role": "user" if message.ref.from_user else "assistant",
        "content": message.text,
        "created_at": time_text(message.created_at),
        "score": round(score, 4),
    }


def _quote(message: IndexedMessage, project: str, query: str) -> Quote:
    start, end = excerpt(message.text, query)
    source = QuoteSource(
        project=project,
        key=message.ref.conversation,
        version=message.version,
        kind="user" if message.ref.from_user else "assistant",
        date=message.created_at.date().isoformat(),
        start=start,
        end=end,
    )
    return Quote(source, message.text[start:end])

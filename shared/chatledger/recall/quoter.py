"""Recall for a turn, which waits only briefly and never fails for want of it."""

import asyncio
from contextlib import suppress

from chatledger.domain.ids import ConversationId
from chatledger.domain.profiles import compose
from chatledger.domain.projects import MemoryPolicy
from chatledger.domain.quotes import Quote, Source
from chatledger.errors import LedgerError
from chatledger.recall.passages import excerpt
from chatledger.recall.pause import Pause
from chatledger.recall.queries import Message
from chatledger.recall.scope import Scope
from chatledger.recall.search import Search, shortened
from chatledger.recall.view import RECALL
from chatledger.views.freshness import Freshness
from chatledger.views.store import ViewStore

_LEADING_FACTS = 10
"""When room is short, this many facts come before recalled messages, and the rest after."""


class Quoter:
    """Of its `seconds`, a quarter may go to the view's lag, and a half to vectors."""

    def __init__(
        self, search: Search, store: ViewStore, freshness: Freshness, seconds: float
    ) -> None:
        self._search = search
        self._store = store
        self._freshness = freshness
        self._seconds = seconds
        self._pause = Pause("the recall view does not answer, so turns go on without it")

    async def quotes(
        self, conversation: ConversationId, policy: MemoryPolicy, question: str
    ) -> list[Quote]:
        """The profile and the past messages that `policy` asks for, best first."""
        facts: list[Quote] = []
        recalled: list[Quote] = []
        deadline = asyncio.get_running_loop().time() + self._seconds
        if self._pause or not await self._view_answers():
            return []
        with suppress(LedgerError, TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._let_view_catch_up()
                if policy.profile:
                    changes = await self._search.changes(Scope.of(conversation))
                    facts = [fact.quote for fact in compose(changes)]
                if policy.recalled and question.strip():
                    recalled = await self._recalled(conversation, question, policy.recalled)
        return [*facts[:_LEADING_FACTS], *recalled, *facts[_LEADING_FACTS:]]

    async def _view_answers(self) -> bool:
        try:
            async with asyncio.timeout(self._seconds):
                await self._store.progress(self._store.views[RECALL])
        except (LedgerError, TimeoutError) as error:
            self._pause.begin(error)
            return False
        return True

    async def _let_view_catch_up(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._seconds / 4):
                await self._freshness.reach_end([RECALL])

    async def _recalled(self, asker: ConversationId, question: str, count: int) -> list[Quote]:
        query = shortened(question)
        # More than are needed, since forks and greetings repeat themselves.
        hits = await self._search.hits(
            Scope.of(asker), query, 3 * count, self._seconds / 2, asker.key
        )
        distinct: dict[str, Message] = {}
        for message, _ in hits:
            distinct.setdefault(message.text, message)
        best = list(distinct.values())[:count]
        return await asyncio.to_thread(lambda: [_quote(m, asker.project, query) for m in best])


def _quote(message: Message, project: str, query: str) -> Quote:
    start, end = excerpt(message.text, query)
    source = Source(
        project=project,
        key=message.ref.conversation,
        version=message.version,
        kind="user" if message.ref.from_user else "assistant",
        date=message.created_at.date().isoformat(),
        start=start,
        end=end,
    )
    return Quote(source, message.text[start:end])

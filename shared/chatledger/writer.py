"""Executing a command: decide, append under the guard, and on a conflict decide again."""

import asyncio
from datetime import UTC, datetime
from typing import TypeVar
from weakref import WeakValueDictionary

from chatledger.domain.decide import Command, Decision, decide
from chatledger.domain.events import STATUS_OF
from chatledger.domain.ids import ConversationId
from chatledger.domain.state import TreeNeeded
from chatledger.errors import LedgerError, LogUnavailable
from chatledger.fold import Snapshot, with_tree
from chatledger.loader import Loader
from chatledger.log.commit import Body
from chatledger.log.connection import PATIENCE_SECONDS, RETRY_SECONDS
from chatledger.log.live import Live
from chatledger.log.log import Log
from chatledger.metrics import Metrics

Answer = TypeVar("Answer")


class Writer:
    """The only code that appends to a conversation."""

    def __init__(self, log: Log, loader: Loader, live: Live, metrics: Metrics) -> None:
        self._log = log
        self._loader = loader
        self._live = live
        self._metrics = metrics
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def execute(
        self,
        conversation: ConversationId,
        command: Command[Answer],
        actor: str,
        patience: float | None = None,
    ) -> tuple[Answer, Snapshot]:
        """Returns the command's answer and the snapshot after it.

        With `patience`, an outage is waited out for that many seconds, else refused at once.
        """
        loop = asyncio.get_running_loop()
        if patience is None:
            self._log.connection.require_up()
        deadline = loop.time() + (patience or PATIENCE_SECONDS)
        # The guard alone would be enough. The lock saves this process from racing itself.
        if (lock := self._locks.get(conversation.key)) is None:
            lock = self._locks[conversation.key] = asyncio.Lock()
        async with lock:
            while True:
                try:
                    return await self._execute(conversation, command, actor, deadline)
                except LogUnavailable:
                    # An append in doubt is given up only past the deadline, so none is repeated.
                    if patience is None or loop.time() > deadline:
                        raise
                await asyncio.sleep(RETRY_SECONDS)

    async def _execute(
        self, conversation: ConversationId, command: Command[Answer], actor: str, deadline: float
    ) -> tuple[Answer, Snapshot]:
        cached = self._loader.cached(conversation)
        while True:
            snapshot = cached or await self._loader.current(conversation)
            # The guard proves a cached state current. A refusal or a no-op has no guard.
            unproven, cached = cached is not None, None
            try:
                decision, answer = await self._decide(snapshot, command)
            except LedgerError:
                if unproven:
                    continue
                raise
            if not decision.events:
                if unproven:
                    continue
                return answer, snapshot
            if after := await self._commit(conversation, snapshot, decision, actor, deadline):
                return answer, after
            self._metrics.conflicts.inc()

    async def _decide(
        self, snapshot: Snapshot, command: Command[Answer]
    ) -> tuple[Decision, Answer]:
        now = datetime.now(UTC)
        try:
            return decide(snapshot.state, command, now)
        except TreeNeeded:
            return decide(await with_tree(self._log, snapshot), command, now)

    async def _commit(
        self,
        conversation: ConversationId,
        before: Snapshot,
        decision: Decision,
        actor: str,
        deadline: float,
    ) -> Snapshot | None:
        body = Body(
            conversation=before.state.id, time=decision.now, actor=actor, events=decision.events
        )
        address = self._log.address(conversation)
        with self._metrics.append_seconds.time():
            commit = await self._log.append(address, before.position, body, deadline)
        if commit is None:
            return None
        after = Snapshot.after(commit, decision.state)
        self._loader.keep(conversation, after)
        self._live.offer(commit)
        for event in decision.events:
            if status := STATUS_OF.get(event.type):
                self._metrics.turns.labels(status, getattr(event, "reason", None) or "").inc()
        return after

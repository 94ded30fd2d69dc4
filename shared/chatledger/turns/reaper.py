"""Ending the turns of owners that have died."""

import asyncio
from contextlib import suppress

from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.ids import ConversationId
from chatledger.domain.state import Conversation
from chatledger.errors import LedgerError, Unavailable
from chatledger.log.leases import Leases
from chatledger.store.loader import Loader
from chatledger.store.writer import Writer
from chatledger.support.tasks import Tasks
from chatledger.views.history.monitoring import OpenTurnRow

_OWNER_DIED = {"message": "the process that ran this turn stopped answering"}


class Reaper:
    """Watches the leases of open turns. Any number of processes may watch the same one."""

    def __init__(self, leases: Leases, loader: Loader, writer: Writer, tasks: Tasks) -> None:
        self._leases = leases
        self._loader = loader
        self._writer = writer
        self._tasks = tasks
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._listed: set[str] = set()

    def watch_open_turns(self, state: Conversation) -> None:
        """Watch the turns that are holding up a caller. This needs no view."""
        for turn in state.open_turns:
            self._listed.discard(turn.owner)
            self._watch(OpenTurnRow(state.id, turn.id, turn.owner))

    def watch_cached(self, conversation: ConversationId) -> None:
        """`watch_open_turns` of the state that has just refused a caller as busy."""
        if snapshot := self._loader.cached(conversation):
            self.watch_open_turns(snapshot.state)

    def review(self, turns: list[OpenTurnRow]) -> None:
        """Watch the turns that history shows as open, and no longer those it showed before."""
        owners = {turn.owner for turn in turns}
        for owner in self._listed - owners:
            if watch := self._watches.pop(owner, None):
                watch.cancel()
        self._listed = (self._listed & owners) | (owners - self._watches.keys())
        for turn in turns:
            self._watch(turn)

    def _watch(self, turn: OpenTurnRow) -> None:
        if turn.owner not in self._watches and not self._leases.holds(turn.owner):
            self._watches[turn.owner] = self._tasks.spawn(self._reap(turn))

    async def _reap(self, turn: OpenTurnRow) -> None:
        end = EndTurn(turn.turn_id, "failed", "interrupted", _OWNER_DIED, owner=turn.owner)
        with suppress(LedgerError):  # It is quarantined, and `status` says so.
            while True:
                await self._leases.wait_for_expiry(turn.owner)
                with suppress(Unavailable):  # The owner may be waiting out the same outage.
                    await self._writer.execute(
                        ConversationId.parse(turn.conversation), end, "reaper"
                    )
                    break
        del self._watches[turn.owner]

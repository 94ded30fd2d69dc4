"""Reading a conversation's events from the log, and following new ones."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from chatledger.domain.attachments import linked
from chatledger.domain.events import Event
from chatledger.domain.ids import ConversationId
from chatledger.domain.recorded import RecordedEvent
from chatledger.errors import InvalidInput
from chatledger.log.attachments import commit_with_attachments
from chatledger.log.commit import START, Commit
from chatledger.log.leases import Leases
from chatledger.log.live import LiveChannels
from chatledger.log.log import Log
from chatledger.store.loader import Loader
from chatledger.support.telemetry import Metrics


class ConversationEvents:
    """Readers get their events here, and so only ever see what the log has acknowledged."""

    def __init__(
        self, log: Log, loader: Loader, live: LiveChannels, leases: Leases, metrics: Metrics
    ) -> None:
        self._log = log
        self._loader = loader
        self._live = live
        self._leases = leases
        self._metrics = metrics

    async def read(
        self, conversation: ConversationId, after: int, *, links: bool = False, few: bool = False
    ) -> AsyncGenerator[RecordedEvent]:
        """The events after a version, up to the head as it is now. A caller may want only `few`."""
        log, address = self._log, self._log.address(conversation)
        _check(after)
        await self._loader.require_whole(conversation)
        async with aclosing(log.read_with_tail(address, after + 1, few=few)) as commits:
            async for commit in commits:
                for event in (await self._shown(commit, after, links)).recorded(after):
                    yield event

    async def follow(
        self,
        conversation: ConversationId,
        after: int,
        turn_id: str | None = None,
        *,
        links: bool = False,
    ) -> AsyncGenerator[RecordedEvent]:
        """The events after a version, for ever. Meanwhile the conversation counts as being read."""
        log, address = self._log, self._log.address(conversation)
        _check(after)
        if self._loader.cached(conversation) is None:  # Else loading it has checked.
            await self._loader.require_whole(conversation)
        with (
            self._leases.hold(conversation.key),
            self._metrics.active_streams.track_inprogress(),
            self._live.listen(address) as channel,
        ):
            start = channel.position_before(after + 1) if after else START
            if start is None:
                head = await log.head(address)
                start = await log.position_before(address, after + 1, head) if head else START
            async with aclosing(channel.follow(start, turn_id, deltas=True)) as commits:
                async for commit in commits:
                    shown = await self._shown(commit, after, links)
                    for event in shown.recorded(after, turn_id):
                        yield event
                    after = max(after, commit.position.version)

    async def follow_turn(
        self, conversation: ConversationId, turn_id: str, first_version: int, after: int = 0
    ) -> AsyncGenerator[RecordedEvent]:
        """One turn's events that come after a version, up to its ending."""
        # From the turn's start, since an ending at or before `after` must still end this.
        async with aclosing(self.follow(conversation, first_version - 1, turn_id)) as events:
            async for event in events:
                if event.version > after:
                    yield event
                if event.status:
                    return

    async def ending(
        self, conversation: ConversationId, turn_id: str, first_version: int
    ) -> RecordedEvent:
        """Wait for the event that ends a turn."""
        async for event in self.follow_turn(conversation, turn_id, first_version):
            last = event
        return last

    async def _shown(self, commit: Commit, after: int, links: bool) -> Commit:
        if links:
            return replace(commit, events=[_linked(e, commit.conversation) for e in commit.events])
        is_read = commit.position.version > after
        return await commit_with_attachments(self._log, commit) if is_read else commit


def _linked(event: Event, conversation: str) -> Event:
    if event.type != "message.added":
        return event
    return event.model_copy(update={"message": linked(event.message, conversation, event.id)})


def _check(after: int) -> None:
    if after < 0:
        raise InvalidInput(f"`after` is a version, so it cannot be {after}")

"""One model call under /v1, in any API: recorded as a turn, and relayed as the log takes it."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from chatledger import Chat
from chatledger.domain.commands.start_turn import Send
from chatledger.domain.ids import new_id
from chatledger.domain.placement import Client
from chatledger.domain.projects import MemoryPolicy, Project
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.state import ResentMessage
from chatledger.domain.values import Json
from chatledger.domain.wire.credentials import with_credentials
from chatledger.domain.wire.kept import wire_of
from chatledger.models.answers import AnswerPart, AnswerReader
from chatledger.models.errors import ProviderError
from chatledger.models.sse import Frame
from chatledger.turns.driver import FrameSink, TurnDriver
from chatledger.turns.intake import DeltaBatch
from chatledger.turns.owner import TurnOwner
from chatledger.views.history.issued_ids import IssuedAt
from chatledger_services.gateway.v1.upstream import Upstream

_NO_MEMORY = MemoryPolicy(max_tokens=None, summary=False)


@dataclass(eq=False)
class Call:
    """Call `start`, and then read `frames`. A reader that leaves cancels the turn.

    The provider gets `raw`, the client's own bytes. With none, it gets the request that the ledger
    builds from its memory.
    """

    chat: Chat
    send: Send
    upstream: Upstream
    reader: Callable[[], AnswerReader]
    raw: bytes | None

    def __post_init__(self) -> None:
        host = self.upstream.asked.parts.turns.host
        self.owner = TurnOwner(host, self.chat.conversation, self.send, self.chat.actor)
        self.turn_id = self.send.turn_id
        self.sink: FrameSink | None = FrameSink()

    @property
    def in_background(self) -> bool:
        """Whether the turn runs on with no reader, and so has no sink."""
        return self.sink is None

    async def start(self) -> None:
        """Record the question, and ask the model."""
        self._driver = TurnDriver(self.owner, self.answer(), self.sink)
        self.version = (await self._driver.start()).version

    async def frames(self) -> AsyncGenerator[list[Frame]]:
        """What the client is sent, each group once the log has it."""
        try:
            while self.sink is not None and (frames := await self.sink.get()):
                yield frames
        except ProviderError as error:
            if error.headers is not None:
                self.upstream.note_response(error.headers)
            if not error.was_relayed:
                raise
        finally:
            self._driver.disconnect()

    async def answer(self) -> AsyncGenerator[DeltaBatch]:
        """Ask the provider, and record what it says. It runs in the turn's own task."""
        owner = self.owner
        if self.raw is None:  # The client has retries of its own, if it is still there.
            batches = owner.ask(self, None if self.in_background else 0)
        else:
            batches = owner.record(self.relay(self.raw), completes=True)
        async with aclosing(batches):
            async for batch in batches:
                if ids := wire_of(batch.delta.get("other", {})).get("ids"):
                    self.remember(ids)
                yield batch

    def relay(self, raw: bytes) -> AsyncGenerator[AnswerPart]:
        """The answer to a client's own bytes."""
        streams = bool(self.send.prompt.params.get("stream"))
        request = self.upstream.relayed(raw, streams=streams)
        return self.upstream.provider.answer(request, self.reader, 0)

    def stream(self, body: Json, retries: int | None = None) -> AsyncGenerator[AnswerPart]:
        """The answer to a request that the ledger has built."""
        body = with_credentials(body, self.upstream.asked.body)
        request = self.upstream.relayed(body, streams=bool(body.get("stream")))
        return self.upstream.provider.answer(request, self.reader, retries)

    def remember(self, ids: list[str]) -> None:
        """Note ids that the turn gives out, since a client may use them before a view has them."""
        at = IssuedAt(self.owner.conversation, self.version)
        self.upstream.asked.parts.issued_ids.remember(ids, at)


def whole_history(
    upstream: Upstream,
    client: Client,
    history: Sequence[ResentMessage],
    params: Json,
    api: str | None = None,
) -> Send:
    """The turn for a request that brings its own history, of which the log keeps `params`."""
    unshaped = Project(provider=upstream.name, memory=_NO_MEMORY)
    return Send(
        turn_id=new_id(),
        owner=new_id(),
        fingerprint=new_id(),
        input=(),
        prompt=PromptBuilder(unshaped, "sent", params, api=api),
        may_repeat=False,
        history=history,
        client=client,
    )

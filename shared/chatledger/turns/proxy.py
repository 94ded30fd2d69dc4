"""Passing a chat completions request on to the provider, and recording it as a turn."""

import re
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from typing import Literal, Protocol

from msgspec.structs import replace

from chatledger.domain.alignment import Client, beyond_head
from chatledger.domain.commands.start_turn import Send
from chatledger.domain.idempotency import fingerprint
from chatledger.domain.ids import ConversationId, new_id
from chatledger.domain.messages import as_messages, leading_instructions, text_of
from chatledger.domain.projects import MemoryPolicy, Project
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.requests import params_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.models.chunks import JoinedChunks, completion_of
from chatledger.models.errors import ProviderError
from chatledger.models.providers import Model, Providers
from chatledger.models.sse import WholeCompletion
from chatledger.turns.driver import ChunkSink, TurnDriver
from chatledger.turns.intake import DeltaBatch
from chatledger.turns.owner import TurnOwner
from chatledger.turns.service import Turns

_REFUSAL = re.compile(
    r"stream_?options|include_?usage"
    r"|(unknown|unrecogni|unexpected|extra|additional)[\w ]{0,12}(field|param|arg|input|propert)",
    re.IGNORECASE,
)

_NULL_USAGE = re.compile(rb', ?"usage": ?null')

History = Literal["client", "ledger"]

_RETRIES = 0
"""The client has retries of its own."""
_UNTOUCHED = Project(memory=MemoryPolicy(max_tokens=None, summary=False))


class ProxyResponse(Protocol):
    """Call `start`, then read `chunks`: the provider's own, each group once the log has it.

    Closing `chunks` early cancels the turn, since this protocol has no way to resume one.
    """

    turn_id: str
    chunks: AsyncGenerator[list[Json]]

    async def start(self) -> None:
        """Record the question, and ask the model."""

    def completion(self) -> Json:
        """The answer in one piece, once `chunks` has ended."""


def messages_in(body: Json) -> list[Json]:
    """A checked copy of a request's messages."""
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise InvalidInput("`messages` must be a list that is not empty")
    return as_messages(body["messages"])


async def forward(
    turns: Turns,
    conversation: ConversationId,
    actor: str,
    body: Json,
    messages: list[Json],
    history: History,
    client: Client | None = None,
) -> ProxyResponse:
    """Prepare the turn for a request, or find the one that has answered it."""
    params = params_of(body)
    project = await turns.projects.get(conversation.project)
    model = turns.providers.named(project.provider)
    if history == "client":
        prompt = PromptBuilder(_UNTOUCHED, "sent", params)
        send = Send(
            new_id(),
            new_id(),
            fingerprint(body),
            messages,
            prompt,
            may_repeat=False,
            whole_history=True,
        )
        owner = TurnOwner(turns.host, conversation, send, actor)
    else:
        owner = await _with_memory(turns, conversation, actor, project, model, params, messages)
    owner.send = replace(owner.send, client=client)
    is_retry = client is not None and client.is_retry
    if is_retry and (earlier := await turns.earlier_attempt(conversation, owner.send)):
        ending = await turns.ending(conversation, earlier.key)
        if ending.status == "completed":
            return _StoredResponse(ending)
        owner.send = owner.send.after(ending)
    return _Relay(turns.providers, owner, model, project)


async def _with_memory(
    turns: Turns,
    conversation: ConversationId,
    actor: str,
    project: Project,
    model: Model,
    params: Json,
    messages: list[Json],
) -> TurnOwner:
    """Clients send their system prompt every time, so it is the turn's and not a message."""
    leading = leading_instructions(messages)
    instructions = "\n\n".join(map(text_of, leading)) if leading else None
    params = {"model": project.model or model.name, **project.params, **params}
    if not params.get("stream"):
        params.pop("stream_options", None)
    new: Sequence[Json] = messages[len(leading) :]
    if len(new) > 1:  # Agents resend the question and their calls with each tool result.
        new = beyond_head(await turns.loader.state(conversation), new)
    owner = await turns.prepare(conversation, actor, new, {"system_prompt": instructions})
    prompt = replace(owner.send.prompt, source="sent", params=params)
    owner.send = replace(owner.send, prompt=prompt, fingerprint=fingerprint([params, messages]))
    return owner


class _StoredResponse:
    """An answer that an earlier attempt got, but that never reached the client."""

    def __init__(self, ending: RecordedEvent) -> None:
        self.turn_id = ending.turn_id or ""
        self._ending = ending
        self.chunks = self._once(WholeCompletion.of(self.completion()))

    async def start(self) -> None:
        """There is nothing left to ask."""

    def completion(self) -> Json:
        return completion_of(self._ending)

    @staticmethod
    async def _once(chunk: Json) -> AsyncGenerator[list[Json]]:
        yield [chunk]


class _Relay:
    """The provider's answer, as it comes. A stream is asked for its usage, if it will give it."""

    def __init__(
        self, providers: Providers, owner: TurnOwner, model: Model, project: Project
    ) -> None:
        self.turn_id = owner.send.turn_id
        self.chunks = self._read()
        self._refusing_usage = providers.refusing_usage
        self._owner = owner
        self._model = model
        self._sink = ChunkSink()
        self._as_given = owner.send.prompt.params
        self._served_by = model, str(self._as_given.get("model"))[:256]
        self._may_ask_usage = project.params.get("stream_options", True) is not None

    async def start(self) -> None:
        owner, params = self._owner, with_usage(self._as_given)
        if params and self._may_ask_usage and self._served_by not in self._refusing_usage:
            owner.send = replace(owner.send, prompt=replace(owner.send.prompt, params=params))
            answer = self._ask_with_usage()
        else:
            answer = owner.ask(self._model, _RETRIES)
        self._driver = TurnDriver(owner, answer, self._sink)
        await self._driver.start()

    def completion(self) -> Json:
        ending, state = self._owner.ending, self._owner.snapshot.state
        if ending is None or state.updated_at is None:
            raise self._owner.refusal()
        return completion_of(
            RecordedEvent.of(ending, state.id, state.version, state.updated_at, "")
        )

    async def _read(self) -> AsyncGenerator[list[Json]]:
        try:
            while chunks := await self._sink.get():
                yield chunks
        finally:
            self._driver.disconnect()

    async def _ask_with_usage(self) -> AsyncGenerator[DeltaBatch]:
        """Hide the usage from the client. If the provider refuses to give it, ask without."""
        owner, has_spoken = self._owner, False
        request = await owner.wait()
        try:
            async with aclosing(owner.ask(self._model, _RETRIES)) as batches:
                async for batch in batches:
                    if chunks := without_usage(batch.chunks):
                        has_spoken = True
                        yield DeltaBatch(batch.delta, chunks)
        except ProviderError as error:
            if has_spoken or not refuses_usage(error):
                raise
            messages = await owner.whole(request, request.messages)
            await owner.declare(self._as_given, messages)
            body = self._as_given | {"messages": messages}
            source = self._model.stream(body, _RETRIES)
            async with aclosing(owner.record(source, completes=True)) as batches:
                async for batch in batches:
                    yield batch
            self._refusing_usage[self._served_by] = True


def with_usage(params: Json) -> Json | None:
    """The parameters of a stream that reports its usage. None if these need no change."""
    options = params.get("stream_options") or {}
    if not params.get("stream") or not isinstance(options, dict) or options.get("include_usage"):
        return None
    return params | {"stream_options": options | {"include_usage": True}}


def without_usage(chunks: Iterable[Json]) -> list[Json]:
    """The chunks, less what asking added: a last one with no choices, and nulls in the others."""
    return [
        _without_null_usage(chunk)
        for chunk in chunks
        if chunk.get("choices") or not chunk.get("usage")
    ]


def _without_null_usage(chunk: Json) -> Json:
    if type(chunk) is JoinedChunks:
        chunk.pop("usage", None)
        chunk.events = _NULL_USAGE.sub(b"", chunk.events)
        return chunk
    return {name: value for name, value in chunk.items() if name != "usage" or value is not None}


def refuses_usage(error: ProviderError) -> bool:
    """Whether the provider may have refused a request only because it asked for usage."""
    return error.status in (400, 422) and bool(_REFUSAL.search(str(error.body)))

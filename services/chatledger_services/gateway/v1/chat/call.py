"""From a chat completions request to a turn."""

import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

from cachetools import TTLCache
from msgspec.structs import replace

from chatledger import Chat
from chatledger.domain.alignment import beyond_head
from chatledger.domain.attachments import references
from chatledger.domain.commands.start_turn import Send
from chatledger.domain.idempotency import fingerprint
from chatledger.domain.messages import fault_in, leading_instructions, stand_in, text_of
from chatledger.domain.state import ResentMessage
from chatledger.domain.values import Json
from chatledger.domain.wire.credentials import without_credentials
from chatledger.domain.wire.provider_ids import stored_ids
from chatledger.errors import InvalidInput
from chatledger.models.completion_reader import CompletionReader
from chatledger.models.errors import ProviderError
from chatledger.models.sse import Frame, parse
from chatledger.turns.intake import DeltaBatch
from chatledger_services.gateway.dependencies import require_own_files
from chatledger_services.gateway.v1.call import Call, whole_history
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.placement import choose_conversation, client_of
from chatledger_services.gateway.v1.resent import Group
from chatledger_services.gateway.v1.upstream import Upstream

_USAGE_REFUSAL = re.compile(
    r"stream_?options|include_?usage"
    r"|(unknown|unrecogni|unexpected|extra|additional)[\w ]{0,12}(field|param|arg|input|propert)",
    re.IGNORECASE,
)
_NULL_USAGE = re.compile(rb', ?"usage": ?null')
_REFUSING_USAGE: TTLCache[tuple[object, str], bool] = TTLCache(1024, 3600)
"""The providers and models that have lately refused to report a stream's usage."""


async def prepare(asked: ClientRequest) -> Call:
    """The call for a request. With ledger history, its messages are only the new ones."""
    has_memory = asked.http.headers.get("x-chatledger-history") == "ledger"
    if not (history := asked.history(partial(_read, may_be_unknown=not has_memory))):
        raise InvalidInput("`messages` must be a list that is not empty")
    params = without_credentials({k: v for k, v in asked.body.items() if k != "messages"})
    chat, client = await choose_conversation(asked, history)
    await require_own_files(asked.http, chat, asked.unchecked["messages"])
    upstream = await Upstream.of(asked, chat.conversation.project)
    if has_memory:
        send = await _with_memory(chat, upstream, params, [each.message for each in history])
    else:
        send = whole_history(upstream, client, history, params)
    params, served_by = send.prompt.params, (upstream.provider, str(params.get("model"))[:256])
    options = params.get("stream_options") or {}
    if (
        params.get("stream")
        and (isinstance(options, dict) and not options.get("include_usage"))
        and upstream.project.params.get("stream_options", True) is not None
        and served_by not in _REFUSING_USAGE
    ):
        return _AskingForUsage(chat, send, upstream, served_by)
    return Call(chat, send, upstream, CompletionReader, None if has_memory else asked.raw)


def _read(given: list[Any], start: int, *, may_be_unknown: bool) -> Iterator[Group]:
    """Each message as it is stored. One of an unknown shape gets a stand-in."""
    for number, message in enumerate(given, start + 1):
        if (fault := fault_in(message)) is None:
            read = ResentMessage(0, 0, message)
        elif (
            may_be_unknown
            and (type(message) is dict and type(message.get("role")) is str and len(message) > 1)
            and not references(message)
        ):
            read = ResentMessage(0, 0, stand_in(message), original=message)
        else:
            raise InvalidInput(f"message {number}: {fault}")
        yield Group(1, [read], any(stored_ids(message)))


async def _with_memory(chat: Chat, upstream: Upstream, params: Json, messages: list[Json]) -> Send:
    """Clients send their system prompt every time, so it is the turn's and not a message."""
    parts, project, leading = upstream.asked.parts, upstream.project, leading_instructions(messages)
    instructions = "\n\n".join(map(text_of, leading)) if leading else None
    params = {"model": project.model or upstream.provider.name, **project.params, **params}
    if not params.get("stream"):
        params.pop("stream_options", None)
    new: Sequence[Json] = messages[len(leading) :]
    if len(new) > 1:  # Agents resend the question and their calls with each tool result.
        new = beyond_head(await parts.loader.state(chat.conversation), new)
    owner = await parts.turns.prepare(
        chat.conversation, chat.actor, new, {"system_prompt": instructions}
    )
    return replace(
        owner.send,
        prompt=replace(owner.send.prompt, source="sent", params=params),
        fingerprint=fingerprint([params, messages]),
        client=client_of(upstream.asked),
    )


class _AskingForUsage(Call):
    """A stream whose usage only the ledger wants. If the provider refuses, it goes as it came."""

    def __init__(
        self,
        chat: Chat,
        send: Send,
        upstream: Upstream,
        served_by: tuple[object, str],
    ) -> None:
        self._params, self._served_by = send.prompt.params, served_by
        options = self._params.get("stream_options") or {}
        usage = {"stream_options": options | {"include_usage": True}}
        send = replace(send, prompt=replace(send.prompt, params=self._params | usage))
        raw = upstream.asked.with_fields(usage) if send.history else None
        super().__init__(chat, send, upstream, CompletionReader, raw)

    async def answer(self) -> AsyncGenerator[DeltaBatch]:
        owner, request = self.owner, await self.owner.wait()
        try:
            async with aclosing(super().answer()) as batches:
                async for batch in batches:
                    yield batch._replace(frames=[*filter(None, map(_without_usage, batch.frames))])
        except ProviderError as error:
            is_refusal = error.raw is not None and error.status in (400, 422)
            if not (is_refusal and _USAGE_REFUSAL.search(str(error.body))):
                raise
            messages = await owner.whole(request, request.messages)
            await owner.declare(self._params, messages)
            built = self._params | {"messages": messages}
            parts = self.relay(self.upstream.asked.raw) if self.raw else self.stream(built, 0)
            async with aclosing(owner.record(parts, completes=True)) as batches:
                async for batch in batches:
                    yield batch
            _REFUSING_USAGE[self._served_by] = True


def _without_usage(frame: Frame) -> Frame | None:
    """Take out what asking added: a last chunk with no choices, and a null in each other."""
    if frame.is_body or b'"usage"' not in frame.data:
        return frame
    frame.raw, nulls = _NULL_USAGE.subn(b"", frame.raw)
    chunk = None if nulls else parse(frame.data)
    if not isinstance(chunk, dict) or chunk.get("choices") or chunk.get("error"):
        return frame
    return None if chunk.get("usage") else frame

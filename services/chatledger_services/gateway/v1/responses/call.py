"""From a Responses request to a turn: passed to a provider that speaks it, or else translated."""

import secrets
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from chatledger.domain.alignment import Client, align
from chatledger.domain.commands.start_turn import Send
from chatledger.domain.idempotency import fingerprint
from chatledger.domain.ids import ConversationId, new_id
from chatledger.domain.messages import MAX_MESSAGES
from chatledger.domain.projects import MemoryPolicy, Project
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.wire import for_log, items_of
from chatledger.domain.values import Json, storable
from chatledger.domain.wire.kept import wire_of, with_wire
from chatledger.domain.wire.responses import API, input_items, kind_of, messages_of, upstream_ids
from chatledger.errors import InvalidInput, NotFound, TooLarge
from chatledger.models.codec import CodecModel
from chatledger.models.providers import ChunkSource
from chatledger.models.responses.events import own_items, response_of
from chatledger.models.responses.recording import ResponsesCodec
from chatledger.models.responses.translation import chat_params, require_translatable
from chatledger.turns.owner import TurnOwner
from chatledger.turns.responses.call import RepeatedCall, ResponseCall
from chatledger.turns.responses.ids import IssuedIds, Reach, is_allowed
from chatledger.turns.responses.stored import (
    PreviousResponse,
    StoredResponse,
    StoredResponses,
)
from chatledger.turns.service import TurnOptions, Turns
from chatledger.views.history.issued_ids import IssuedAt

COMPACT = (
    "Summarise this conversation, so that it can go on from your summary alone. Keep every fact, "
    'decision, result and open task. Begin with "Summary of the conversation so far:".'
)

_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("model", "instructions", "previous_response_id"), str),
    **dict.fromkeys(("stream", "store", "background"), bool),
    **dict.fromkeys(("text", "reasoning", "metadata"), dict),
    **dict.fromkeys(("tools", "include"), list),
    "conversation": (str, dict),
}
_OF_ONE_CALL = ("previous_response_id", "conversation", "metadata", "store", "background")
"""The other params seldom change between turns, and are recorded only when they do."""
_NO_MEMORY = MemoryPolicy(max_tokens=None, summary=False)


class PreviousResponseNotFound(InvalidInput):
    """`previous_response_id` names nothing that this caller can continue."""

    code = "previous_response_not_found"


@dataclass(frozen=True, slots=True)
class ResponseRequest:
    """A request that has been checked, with what its ids stand for."""

    body: Json
    params: Json
    messages: list[Json]
    resolved: dict[str, list[Json]]
    """The earlier items that it gives only by id."""
    previous: PreviousResponse | None
    compacted: ConversationId | None
    """The conversation whose compaction it goes on from."""

    @property
    def conversation(self) -> str | None:
        """The id in its `conversation`."""
        named = self.params.get("conversation")
        return str(named["id"]) if named else None


class Responses:
    """Call `read`, choose the conversation unless the request has, and then `prepare`."""

    def __init__(self, turns: Turns, ids: IssuedIds, stored: StoredResponses) -> None:
        self.stored = stored
        self._turns = turns
        self._ids = ids

    async def read(self, given: Json, reach: Reach) -> ResponseRequest:
        """Check a request, and look up the response and the items that it names."""
        body: Json = storable(given, "the request")
        params, items, previous = _params_of(body), input_items(body.get("input")), None
        if len(items) > MAX_MESSAGES:
            raise TooLarge(f"`input` has {len(items):,} items; the limit is {MAX_MESSAGES:,}")
        if previous_id := params.get("previous_response_id"):
            with suppress(NotFound):  # The project may be allowed one that the provider holds.
                previous = await self.stored.previous(previous_id, reach)
        items = [_with_compaction_id(item) for item in items]
        resolved, compacted = await self._resolve(items, reach)
        messages = messages_of(items, resolved)
        return ResponseRequest(body, params, messages, resolved, previous, compacted)

    async def prepare(
        self,
        asked: ResponseRequest,
        conversation: ConversationId,
        actor: str,
        client: Client,
        *,
        compact: bool = False,
    ) -> ResponseCall | RepeatedCall:
        """The call for a request. Nothing is recorded until it is started."""
        project = await self._turns.projects.get(conversation.project)
        model = self._turns.providers.named(project.provider)
        translated = self._turns.providers.api_of(project.provider) != API
        params = asked.params
        if compact and params.get("stream"):
            raise InvalidInput("a compaction is not streamed")
        if (compact or client.is_side) and params.get("background"):
            raise InvalidInput("a compaction or a side call cannot be run in the `background`")
        if not params.get("model") and (name := project.model or model.name):
            params = params | {"model": name}
        upstream_state = _has_upstream_state(asked, project, translated=translated)
        if upstream_state and params.get("background"):
            raise InvalidInput("`background` needs a chain whose state the ledger holds")
        from_memory = bool(asked.conversation or asked.previous) and not upstream_state
        if not (asked.messages or from_memory):
            raise InvalidInput("`input` is needed, unless the request continues a conversation")
        require_own = partial(self._require_own, conversation.project, project)
        source: ChunkSource = model
        turn_id = f"resp_{secrets.token_hex(16)}"
        if translated:
            messages, sent = _translated(asked, params, project, compact=compact)
        else:
            await require_own(asked.body | {"previous_response_id": None})
            messages = asked.messages
            sent = _passed(asked, params, from_memory=from_memory)
            overrides = _overrides(params, turn_id, from_memory=from_memory and not compact)
            codec = ResponsesCodec(params, overrides, may_recover=from_memory)
            path = "/responses/compact" if compact else "/responses"
            source = CodecModel(model, path, codec)
            source = _OwnIdsOnly(source, require_own) if from_memory else source

        if from_memory:
            send = await self._from_memory(asked, conversation, actor, messages)
        else:
            send = _from_client(asked, project, messages, translated=translated)
        wire = {
            "api": API,
            "created_at": int(time.time()),
            "params": {name: params[name] for name in _OF_ONE_CALL if name in params}
            | ({"store": False} if compact else {}),
            **({"translated": True} if translated else {}),
            **({"upstream_state": True} if upstream_state else {}),
        }
        if compact and translated:  # Neither its instruction nor its summary is a message.
            wire["compacts"], client = not client.is_side, client._replace(is_side=True)
        prompt = replace(send.prompt, source="sent", params=sent)
        send = replace(
            send,
            turn_id=turn_id,
            fingerprint=fingerprint([asked.body, compact]),
            prompt=replace(prompt, translated=translated, api=None if translated else API),
            options={API: {k: v for k, v in params.items() if k not in _OF_ONE_CALL}},
            wire=wire,
            # Only a turn can be left to run, or stand for the conversation as its compaction.
            client=client if client.is_side or not (compact or params.get("background")) else None,
        )
        if client.is_retry and (earlier := await self._earlier_attempt(conversation, send)):
            if earlier.ending is None or earlier.ending.status == "completed":
                return RepeatedCall(earlier, self.stored)
            send = send.after(earlier.ending)
        owner = TurnOwner(self._turns.host, conversation, send, actor)
        return ResponseCall(owner, source, self._ids, self.stored)

    async def require_own(self, project: str, ids: set[str]) -> None:
        """Refuse a provider's ids that are neither recorded nor allowed for the project."""
        await self._ids.require_own(ids, project, await self._turns.projects.get(project))

    async def _earlier_attempt(
        self, conversation: ConversationId, retry: Send
    ) -> StoredResponse | None:
        """The response that a retry repeats. Unless it runs in the background, it has ended."""
        if (earlier := await self._turns.earlier_attempt(conversation, retry)) is None:
            return None
        if not (retry.wire and retry.wire["params"].get("background")):
            await self._turns.ending(conversation, earlier.key)
        return await self.stored.at(IssuedAt(conversation, earlier.version))

    async def _from_memory(
        self,
        asked: ResponseRequest,
        conversation: ConversationId,
        actor: str,
        messages: list[Json],
    ) -> Send:
        """The turn for a request whose history the ledger holds."""
        # A chain began with no system prompt of the project's, and so it goes on without.
        instructions = asked.params.get("instructions") or ("" if asked.previous else None)
        parent_id = asked.previous.last_message if asked.previous else None
        new = [for_log(message) for message in messages]
        if asked.previous and asked.previous.side_call:
            parent_id, new = await self._after_side_call(asked.previous.side_call, new)
        options: TurnOptions = {"system_prompt": instructions, "parent_id": parent_id}
        owner = await self._turns.prepare(
            conversation, actor, new, options | {"regenerate": not new}
        )
        return replace(owner.send, regenerate=False)

    async def _after_side_call(
        self, previous: StoredResponse, new: list[Json]
    ) -> tuple[int, list[Json]]:
        """To continue a side call is to make it a branch. Returns where, and what that adds."""
        loader, began = self._turns.loader, previous.events[0].data
        said = [*began["input"], *filter(None, [previous.answer])]
        history = [*await loader.with_attachments(previous.conversation, said), *new]
        if began.get("parent") is not None:
            return began["parent"], history
        parent, added = align(await loader.whole_state(previous.conversation), history)
        return parent, list(added)

    async def _resolve(
        self, items: list[Json], reach: Reach
    ) -> tuple[dict[str, list[Json]], ConversationId | None]:
        kinds = {
            item["id"]: kind
            for item in items
            if (kind := kind_of(item)) in ("item_reference", "compaction") and item.get("id")
        }
        indexed = {item_id: response_of(item_id) or item_id for item_id in kinds}
        found = await self._ids.find({*indexed.values()}, lambda at: reach(at.conversation))
        answers = {at: await self._answer_at(at) for at in {*found.values()}}
        resolved, compacted = {}, None
        for item_id, kind in kinds.items():
            at = found.get(indexed[item_id])
            if at is None or (answer := answers[at]) is None:
                continue
            if response_of(item_id):
                resolved[item_id] = own_items(item_id, answer)
            elif kept := [each for each in items_of(answer, API) if each.get("id") == item_id]:
                resolved[item_id] = kept
            compacted = at.conversation if kind == "compaction" else compacted
        return resolved, compacted

    async def _answer_at(self, at: IssuedAt) -> Json | None:
        """A side call's answer is no message, and the index may not yet know a turn's."""
        state = await self._turns.loader.whole_state(at.conversation)
        if at.message_id and at.message_id <= state.last_id and not state.removed:
            return state.whole_tree()[at.message_id - 1].message
        stored = await self.stored.at(at)
        return stored.answer if stored else None

    async def _require_own(self, name: str, project: Project, body: Json) -> None:
        await self._ids.require_own(upstream_ids(body), name, project)


@dataclass(frozen=True, slots=True)
class _OwnIdsOnly:
    """A window may hold messages that came by other routes, where nothing checked their ids."""

    source: ChunkSource
    require_own: Callable[[Json], Awaitable[None]]

    async def stream(self, body: Json, retries: int | None = None) -> AsyncGenerator[Json]:
        await self.require_own(body)
        async with aclosing(self.source.stream(body, retries)) as chunks:
            async for chunk in chunks:
                yield chunk


def _params_of(body: Json) -> Json:
    params = {name: value for name, value in body.items() if name != "input"}
    for name, kind in _TYPES.items():
        if params.get(name) is not None and not isinstance(params[name], kind):
            raise InvalidInput(f"`{name}` cannot be of type {type(params[name]).__name__}")
    if not all(isinstance(tool, dict) for tool in params.get("tools") or ()):
        raise InvalidInput("each of `tools` must be an object")
    if params.get("background") and params.get("store") is False:
        raise InvalidInput("a `background` response must be stored, or nobody could fetch it")
    if named := params.get("conversation"):
        params["conversation"] = {"id": named.get("id") if isinstance(named, dict) else named}
        if params.get("previous_response_id"):
            raise InvalidInput("give `previous_response_id` or `conversation`, not both")
    return params


def _with_compaction_id(item: Json) -> Json:
    """Clients may drop an item's id, but not its `encrypted_content`."""
    name = item.get("encrypted_content") if item.get("type") == "compaction" else None
    return item | {"id": name} if isinstance(name, str) and response_of(name) else item


def _has_upstream_state(asked: ResponseRequest, project: Project, *, translated: bool) -> bool:
    """Whether the request continues a chain that began before the ledger, at the provider."""
    previous_id = asked.params.get("previous_response_id")
    if asked.previous is not None:
        return asked.previous.upstream_state and not translated
    if previous_id and (translated or not is_allowed(previous_id, project)):
        raise PreviousResponseNotFound(f"there is no stored response {previous_id[:256]!r}")
    return bool(previous_id)


def _translated(
    asked: ResponseRequest, params: Json, project: Project, *, compact: bool
) -> tuple[list[Json], Json]:
    """The messages and the params for chat completions."""
    for item in input_items(asked.body.get("input")):
        item_id = _with_compaction_id(item).get("id")
        if kind_of(item) == "item_reference" and item_id not in asked.resolved:
            raise NotFound(f"there is no stored item {str(item_id)[:256]!r}")
        require_translatable(asked.resolved.get(item_id or "", [item]))
    # The ids of the ledger's own items would mean nothing to a provider.
    messages = [with_wire(m, None) if m["role"] == "assistant" else m for m in asked.messages]
    sent = chat_params(params)
    if compact:
        return [*messages, {"role": "user", "content": COMPACT}], {"model": sent.get("model")}
    if params.get("stream") or params.get("background"):
        options = project.params.get("stream_options", {"include_usage": True})
        sent |= {"stream": True} | ({"stream_options": options} if options else {})
    return messages, sent


def _passed(asked: ResponseRequest, params: Json, *, from_memory: bool) -> Json:
    """The params for a Responses provider: as they came, but for the ledger's own state."""
    sent = dict(params)
    if from_memory:
        sent = {k: v for k, v in sent.items() if k not in ("previous_response_id", "conversation")}
    elif isinstance(asked.body.get("input"), str):
        sent["input"] = "text"
    if sent.get("background"):
        del sent["background"]
        sent["stream"] = True
    return sent


def _overrides(params: Json, turn_id: str, *, from_memory: bool) -> Json:
    """The fields of the provider's response that would deny what the ledger did in its place."""
    names = ("previous_response_id", "conversation") if from_memory else ()
    overrides = {name: params[name] for name in names if params.get(name)}
    if params.get("background"):
        overrides |= {"id": turn_id, "background": True}
    return overrides


def _from_client(
    asked: ResponseRequest, project: Project, messages: list[Json], *, translated: bool
) -> Send:
    """The turn for a request that brings its whole history."""
    # What stands before a compaction repeats a part of the conversation, in no fixed way.
    compactions = [
        number + translated  # The ledger's own compaction is no stored message.
        for number, message in enumerate(asked.messages if asked.compacted else ())
        if wire_of(message)["items"][0].get("type") == "compaction"
    ]
    unshaped = Project(provider=project.provider, memory=_NO_MEMORY)
    return Send(
        turn_id=new_id(),
        owner=new_id(),
        fingerprint=fingerprint(asked.body),
        input=messages,
        prompt=PromptBuilder(unshaped, system_prompt=asked.params.get("instructions")),
        parent_id=asked.previous.last_message if asked.previous else None,
        may_repeat=False,
        whole_history=True,
        repeated=max(compactions, default=0),
    )

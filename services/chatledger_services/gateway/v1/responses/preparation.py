"""From a Responses request to a turn: passed to a provider that speaks it, or else translated."""

import secrets
import time
from functools import partial

from msgspec.structs import replace

from chatledger import Chat
from chatledger.domain.alignment import align
from chatledger.domain.commands.start_turn import Send
from chatledger.domain.prompt.wire import for_log
from chatledger.domain.values import Json
from chatledger.domain.wire.kept import wire_of
from chatledger.domain.wire.responses import API, kind_of, labels_in, references_in
from chatledger.errors import InvalidInput
from chatledger.models.completion_reader import CompletionReader
from chatledger.turns.issued_ids import is_allowed
from chatledger.turns.service import TurnOptions
from chatledger.wiring import Parts
from chatledger_services.gateway.dependencies import scoped_chat
from chatledger_services.gateway.v1.call import Call, whole_history
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.placement import choose_conversation, client_of
from chatledger_services.gateway.v1.responses.call import ResponseCall, TranslatedCall
from chatledger_services.gateway.v1.responses.lookup import (
    existing_conversation,
    reach_of,
    stored_responses,
)
from chatledger_services.gateway.v1.responses.reader import ResponseReader
from chatledger_services.gateway.v1.responses.request import (
    PreviousResponseNotFound,
    ResponseRequest,
)
from chatledger_services.gateway.v1.responses.stored import FUNCTIONS, StoredResponse
from chatledger_services.gateway.v1.responses.translation import is_setting, translate
from chatledger_services.gateway.v1.upstream import Upstream

_OF_ONE_CALL = ("previous_response_id", "conversation", "metadata", "store", "background")
"""The other params seldom change between turns, and are recorded only when they do."""
_STATE = ("previous_response_id", "conversation")


async def prepare(asked: ClientRequest) -> Call:
    """The call for a request to create a response, or to compact a conversation."""
    request, chat, upstream = await place(asked)
    params, translated = request.params, not upstream.speaks_api
    compacts = asked.http.url.path.endswith("/compact")
    if compacts and (params.get("stream") or not params.get("model")):
        raise InvalidInput("a compaction needs a `model`, and is not streamed")
    compacts |= translated and "compaction_trigger" in map(kind_of, request.items)
    client, in_background = client_of(asked.http), bool(params.get("background"))
    if in_background and (compacts or client.is_side):
        raise InvalidInput("a compaction or a side call cannot be run in the `background`")
    changes: Json = {"background": None, "stream": True} if in_background else {}
    if not params.get("model") and (name := upstream.project.model or upstream.provider.name):
        params, changes = params | {"model": name}, changes | {"model": name}
    upstream_state = has_upstream_state(request, upstream)
    if upstream_state and in_background:
        raise InvalidInput("`background` needs a chain whose state the ledger holds")
    from_memory = bool(request.conversation or request.previous) and not upstream_state
    if not (request.items or from_memory or params.get("prompt")):
        raise InvalidInput("`input` is needed, unless the request continues a conversation")

    turn_id = f"resp_{secrets.token_hex(16)}"
    own = {name: params[name] for name in _OF_ONE_CALL if name in params}
    wire: Json = {"api": API, "created_at": int(time.time())}
    wire["params"] = own | {"store": False} if compacts else own
    options = {API: {k: v for k, v in params.items() if k not in (*own, "client_metadata")}}
    if translated:
        messages, sent, functions = translate(request, params, upstream.project, compacts=compacts)
        wire["translated"] = True
        wire |= {"left_out": functions.left_out} if functions.left_out else {}
        options |= {FUNCTIONS: functions.calls} if functions.calls else {}
        if compacts:  # Neither its instruction nor its summary is a message.
            wire["compacts"], client = not client.is_side, client._replace(is_side=True)
    else:
        await upstream.guard(references_in(asked.body), labels_in(asked.body))
        wire |= {"upstream_state": True} if upstream_state else {}
        messages = request.messages
        dropped = [name for name in changes if changes[name] is None]
        dropped += _STATE if from_memory else ()
        sent = {k: v for k, v in (params | changes).items() if k not in dropped}
        if isinstance(asked.body.get("input"), str) and not from_memory:
            sent["input"] = "text"

    if from_memory:
        send = await _from_memory(asked.parts, request, chat, messages)
    else:
        send = _from_client(asked, request, upstream, messages, translated=translated)
    api = None if translated else API
    send = replace(
        send,
        turn_id=turn_id,
        prompt=replace(send.prompt, source="sent", params=sent, translated=translated, api=api),
        options=options,
        wire=wire if send.parent_id is None else wire | {"parent": send.parent_id},
        # Only a turn can be left to run, or stand for the conversation as its compaction.
        client=client if client.is_side or not (compacts or in_background) else None,
    )
    stored, body = stored_responses(asked.http), asked.body
    if translated:
        return TranslatedCall(
            chat, send, upstream, CompletionReader, None, body=body, stored=stored
        )
    # The provider's response must not deny what the ledger did in its place.
    overrides = {k: own[k] for k in _STATE if own.get(k) and from_memory and not compacts}
    overrides |= {"id": turn_id, "background": True} if in_background else {}
    reader = partial(ResponseReader, options[API] | own, overrides)
    raw = None if from_memory else asked.with_fields(changes)
    return ResponseCall(chat, send, upstream, reader, raw, body=body, stored=stored)


async def place(asked: ClientRequest) -> tuple[ResponseRequest, Chat, Upstream]:
    """A checked request, its conversation, and its provider."""
    http, ledger = asked.http, asked.ledger
    request = await ResponseRequest.read(asked.body, stored_responses(http), reach_of(http))
    if request.previous:
        chat = await scoped_chat(http, ledger.conversation(str(request.previous.conversation)))
    elif request.conversation and request.conversation.count(":") >= 2:
        chat = await scoped_chat(http, ledger.conversation(request.conversation))
    elif request.conversation:
        chat = await existing_conversation(http, ledger, request.conversation)
    elif request.compacted and "x-conversation-id" not in http.headers:
        chat = await scoped_chat(http, ledger.conversation(str(request.compacted)))
    else:
        chat = await choose_conversation(asked, request.messages)
    return request, chat, await Upstream.of(asked, chat.conversation.project)


def has_upstream_state(request: ResponseRequest, upstream: Upstream) -> bool:
    """Whether the request continues a chain that began before the ledger, at the provider."""
    previous_id = request.params.get("previous_response_id")
    if request.previous is not None:
        return request.previous.upstream_state and upstream.speaks_api
    if previous_id and not (upstream.speaks_api and is_allowed(previous_id, upstream.project)):
        raise PreviousResponseNotFound(f"there is no stored response {previous_id[:256]!r}")
    return bool(previous_id)


async def _from_memory(
    parts: Parts, request: ResponseRequest, chat: Chat, messages: list[Json]
) -> Send:
    """The turn for a request whose history the ledger holds."""
    # A chain began with no system prompt of the project's, and so it goes on without.
    instructions = request.params.get("instructions") or ("" if request.previous else None)
    parent_id = request.previous.last_message if request.previous else None
    new = [for_log(message) for message in messages]
    if request.previous and request.previous.off_branch:
        parent_id, new = await _as_branch(parts, request.previous.off_branch, new)
    options: TurnOptions = {"system_prompt": instructions, "parent_id": parent_id}
    options["regenerate"] = not new
    owner = await parts.turns.prepare(chat.conversation, chat.actor, new, options)
    return replace(owner.send, regenerate=False)


async def _as_branch(
    parts: Parts, previous: StoredResponse, new: list[Json]
) -> tuple[int | None, list[Json]]:
    """To continue a response that is on no branch makes it one. Returns where, and its messages."""
    began = previous.events[0].data
    said = [*began["input"], *filter(None, [previous.answer])]
    history = [*await parts.loader.with_attachments(previous.conversation, said), *new]
    parent = began.get("parent", previous.wire.get("parent"))
    if parent is not None or previous.wire["params"].get("conversation"):
        return parent, history
    parent, added = align(await parts.loader.whole_state(previous.conversation), history)
    return parent, list(added)


def _from_client(
    asked: ClientRequest,
    request: ResponseRequest,
    upstream: Upstream,
    messages: list[Json],
    *,
    translated: bool,
) -> Send:
    """The turn for a request that brings its whole history."""
    # What stands before a compaction repeats a part of the conversation, in no fixed way.
    said = [m for m in request.messages if not (translated and is_setting(wire_of(m)["items"][0]))]
    compactions = [
        number + translated  # The ledger's own compaction is no stored message.
        for number, message in enumerate(said if request.compacted else ())
        if wire_of(message)["items"][0].get("type") == "compaction"
    ]
    send = whole_history(upstream, messages, {})
    return replace(
        send,
        prompt=replace(send.prompt, system_prompt=request.params.get("instructions")),
        parent_id=request.previous.last_message if request.previous else None,
        repeated=max(compactions, default=0),
    )

"""From a Responses request to a turn: passed to a provider that speaks it, or else translated."""

import dataclasses
import secrets
import time
from functools import partial

from msgspec.structs import replace

from chatledger import Chat
from chatledger.domain.commands.start_turn import Send
from chatledger.domain.placement import Client
from chatledger.domain.placement import place as place_history
from chatledger.domain.prompt.wire import for_log
from chatledger.domain.state import ResentMessage
from chatledger.domain.values import Json, canonical
from chatledger.domain.wire.kept import wire_of
from chatledger.domain.wire.responses import API, kind_of, labels_in, only, references_in
from chatledger.errors import InvalidInput
from chatledger.models.completion_reader import CompletionReader
from chatledger.turns.issued_ids import is_allowed
from chatledger.turns.service import TurnOptions
from chatledger.wiring import Parts
from chatledger_services.gateway.dependencies import scoped_chat
from chatledger_services.gateway.v1.call import Call, whole_history
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.placement import Placement, choose_conversation, client_of
from chatledger_services.gateway.v1.resent import resent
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
    is_setting,
)
from chatledger_services.gateway.v1.responses.stored import FUNCTIONS, StoredResponse
from chatledger_services.gateway.v1.responses.tools import tools_in
from chatledger_services.gateway.v1.responses.translation import translate
from chatledger_services.gateway.v1.upstream import Upstream

_OF_ONE_CALL = ("previous_response_id", "conversation", "metadata", "store", "background")
"""The other params seldom change between turns, and are recorded only when they do."""
_STATE = ("previous_response_id", "conversation")
_DECLARED = "declared_tools"
"""In a translated turn's options: the tools that came in items, which no window brings back."""
_NO_INPUT = "`input` is needed, unless the request continues a conversation"


async def prepare(asked: ClientRequest) -> Call:
    """The call for a request to create a response, or to compact a conversation."""
    request, placement, upstream = await place(asked)
    params, compacts = request.params, asked.http.url.path.endswith("/compact")
    if compacts and (params.get("stream") or not params.get("model")):
        raise InvalidInput("a compaction needs a `model`, and is not streamed")
    default = upstream.project.model or upstream.provider.name
    if default and not (params.get("model") or params.get("prompt")):  # A prompt names its own.
        request = dataclasses.replace(request, params=params | {"model": default})
    prepare_for_provider = _relayed if upstream.speaks_api else _translated
    return await prepare_for_provider(request, placement, upstream, compacts=compacts)


async def _relayed(
    request: ResponseRequest, placement: Placement, upstream: Upstream, *, compacts: bool
) -> Call:
    """For a provider that speaks Responses. It gets the body, but for the ledger's own state."""
    chat, client = placement
    asked, params, previous = upstream.asked, request.params, request.previous
    # A chain that began before the ledger has its state at the provider.
    previous_id = params.get("previous_response_id")
    upstream_state = "upstream_state" in previous.wire if previous else bool(previous_id)
    from_memory = request.continues and not upstream_state
    if not (request.history or only(params, "prompt", "instructions", *_STATE)):
        raise InvalidInput(_NO_INPUT)
    changes = {} if asked.body.get("model") else only(params, "model")
    # The provider's response must not deny what the ledger did in its place.
    overrides = only(params, *_STATE) if from_memory and not compacts else {}
    if params.get("background"):
        if upstream_state:
            raise InvalidInput("`background` needs a chain whose state the ledger holds")
        changes |= {"background": None, "stream": True}
    await upstream.guard(references_in(asked.unchecked), labels_in(asked.unchecked))
    sent = {k: v for k, v in (params | changes).items() if v is not None or k not in changes}
    if from_memory:
        send = await _from_memory(asked, request, chat, request.messages)
        sent = {name: value for name, value in sent.items() if name not in _STATE}
    else:
        repeated = _before_compaction(request.messages) if request.compacted else 0
        send = _from_client(request, upstream, client, request.history, repeated)
        if not isinstance(given := asked.body.get("input"), list):  # So that replay can spell it.
            sent["input"] = "absent" if given is None else "text"
    wire = {"upstream_state": True} if upstream_state else {}
    send = replace(send, prompt=replace(send.prompt, params=sent, api=API), wire=wire, options={})
    send = _as_response(send, params, client, compacts=compacts)
    overrides |= {"id": send.turn_id, "background": True} if params.get("background") else {}
    reader = partial(ResponseReader, send.options[API] | only(params, *_OF_ONE_CALL), overrides)
    raw = None if from_memory else asked.with_fields(changes)
    return ResponseCall(chat, send, upstream, reader, raw)


async def _translated(
    request: ResponseRequest, placement: Placement, upstream: Upstream, *, compacts: bool
) -> Call:
    """For a provider that speaks chat completions alone."""
    parts, params, (chat, client) = upstream.asked.parts, request.params, placement
    compacts |= "compaction_trigger" in map(kind_of, request.items)
    earlier = (await parts.loader.state(chat.conversation)).options if request.continues else {}
    tools = [*earlier.get(_DECLARED, ()), *(t for item in request.items for t in tools_in(item))]
    declared = [*{canonical(tool): tool for tool in tools}.values()]
    messages, sent, functions = translate(request, declared, upstream.project, compacts=compacts)
    if request.continues:
        send = await _from_memory(upstream.asked, request, chat, messages)
    elif messages:
        said = [each for each in request.messages if not is_setting(wire_of(each)["items"][0])]
        repeated = _before_compaction(said, inclusive=True)  # Its summary is no stored message.
        send = _from_client(request, upstream, client, resent(messages), repeated)
    else:
        raise InvalidInput(_NO_INPUT)
    wire: Json = {"translated": True}
    wire |= {"left_out": functions.left_out} if functions.left_out else {}
    if compacts:  # It is a side call. If true, this has its history's new messages stored.
        wire["compacts"] = client.purpose is None
        client = client._replace(purpose=client.purpose or "compaction")
    offered = {FUNCTIONS: functions.calls, _DECLARED: declared}
    options = {name: value for name, value in offered.items() if value}
    prompt = replace(send.prompt, params=sent, translated=True)
    send = replace(send, prompt=prompt, wire=wire, options=options)
    send = _as_response(send, params, client, compacts=compacts)
    return TranslatedCall(chat, send, upstream, CompletionReader, None)


def _as_response(send: Send, params: Json, client: Client, *, compacts: bool) -> Send:
    """The turn, with the id and the record by which it can be fetched and continued."""
    if params.get("background") and compacts:
        raise InvalidInput("a compaction cannot be run in the `background`")
    own = {name: params[name] for name in _OF_ONE_CALL if name in params}
    lasting = {k: v for k, v in params.items() if k not in (*own, "client_metadata")}
    wire = {"api": API, "created_at": int(time.time()), **(send.wire or {})}
    wire["params"] = own | {"store": False} if compacts else own
    return replace(
        send,
        turn_id=f"resp_{secrets.token_hex(16)}",
        prompt=replace(send.prompt, source="sent"),
        options={API: lasting} | send.options,
        wire=wire if send.parent_id is None else wire | {"parent": send.parent_id},
        client=client,
    )


async def place(asked: ClientRequest) -> tuple[ResponseRequest, Placement, Upstream]:
    """A checked request, its conversation, and its provider."""
    http, ledger = asked.http, asked.ledger
    stored, chat = stored_responses(http), None
    request = await ResponseRequest.read(asked, stored, reach_of(http))
    if request.previous:
        line = await stored.line_of(request.previous.conversation)
        chat = await scoped_chat(http, ledger.conversation(str(line)))
    elif request.conversation and request.conversation.count(":") >= 2:
        chat = await scoped_chat(http, ledger.conversation(request.conversation))
    elif request.conversation:
        chat = await existing_conversation(http, ledger, request.conversation)
    elif request.compacted and "x-conversation-id" not in http.headers:
        chat = await scoped_chat(http, ledger.conversation(str(request.compacted)))
    if chat is None:
        placement = await choose_conversation(asked, request.history)
    else:
        placement = Placement(chat, client_of(asked, () if request.continues else request.history))
    upstream = await Upstream.of(asked, placement.chat.conversation.project)
    unknown = None if request.previous else request.params.get("previous_response_id")
    if unknown and not (upstream.speaks_api and is_allowed(unknown, upstream.project)):
        raise PreviousResponseNotFound(f"there is no stored response {unknown[:256]!r}")
    await upstream.guard((), [unknown] if unknown else ())
    return request, placement, upstream


async def _from_memory(
    asked: ClientRequest, request: ResponseRequest, chat: Chat, messages: list[Json]
) -> Send:
    """The turn for a request whose history the ledger holds."""
    parts, stored = asked.parts, stored_responses(asked.http)
    # A chain began with no system prompt of the project's, and so it goes on without.
    instructions = request.params.get("instructions") or ("" if request.previous else None)
    parent_id = request.previous.last_message if request.previous else None
    new = [for_log(message) for message in messages]
    if request.previous and request.previous.wire.get("partial"):
        said = [*await stored.sent_by(request.previous), *filter(None, [request.previous.answer])]
        parent_id, new = 0, [*map(for_log, said), *new]
    elif (previous := request.previous) and (
        previous.is_off_branch or previous.conversation != chat.conversation
    ):
        parent_id, new = await _as_branch(parts, previous, new)
    options: TurnOptions = {"system_prompt": instructions, "parent_id": parent_id}
    options["regenerate"] = not new
    owner = await parts.turns.prepare(chat.conversation, chat.actor, new, options)
    return replace(owner.send, regenerate=False)


async def _as_branch(
    parts: Parts, previous: StoredResponse, new: list[Json]
) -> tuple[int | None, list[Json]]:
    """To continue a response that is on no branch makes it one. Returns where, and its messages."""
    state = await parts.loader.whole_state(previous.conversation)
    if state.thread and state.thread.source:
        said = [entry.message for entry in state.whole_tree()]
        own = await parts.loader.with_attachments(previous.conversation, said)
        return state.thread.at, [*own, *new]
    began = previous.events[0].data
    said = [*began["input"], *filter(None, [previous.answer])]
    history = [*await parts.loader.with_attachments(previous.conversation, said), *new]
    parent = began.get("parent", previous.wire.get("parent"))
    if parent is not None or previous.wire["params"].get("conversation"):
        return parent, history
    found = place_history(state, resent(history), {}, Client("", is_placed=True))
    assert found is not None
    return found.parent, [entry.message for entry in found.new]


def _from_client(
    request: ResponseRequest,
    upstream: Upstream,
    client: Client,
    history: list[ResentMessage],
    repeated: int,
) -> Send:
    """The turn for a request that brings its whole history."""
    send = whole_history(upstream, client, history, {})
    return replace(
        send,
        prompt=replace(send.prompt, system_prompt=request.params.get("instructions")),
        parent_id=request.previous.last_message if request.previous else None,
        repeated=repeated if request.compacted else 0,
    )


def _before_compaction(messages: list[Json], *, inclusive: bool = False) -> int:
    """How many messages stand before the last compaction. They repeat some, in no fixed way."""
    kinds = enumerate((wire_of(each)["items"][0].get("type") for each in messages), int(inclusive))
    return max((number for number, kind in kinds if kind == "compaction"), default=0)

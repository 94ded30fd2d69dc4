"""From a caller's arguments to a turn that is ready to be admitted."""

from collections.abc import Mapping
from typing import Any, Protocol, TypedDict, get_args

from chatledger.domain.events import Source
from chatledger.domain.ids import ConversationId, check_name, new_id
from chatledger.domain.messages import MessagesLike, as_messages
from chatledger.domain.prompt import Prompt
from chatledger.domain.receipts import fingerprint
from chatledger.domain.turn_start import OnBusy, Send
from chatledger.domain.values import Json, storable
from chatledger.errors import InvalidInput, Misconfigured
from chatledger.models.provider import Model
from chatledger.runtime import Runtime
from chatledger.turns.owner import Owner

_ON_BUSY = get_args(OnBusy)


class TurnOptions(TypedDict, total=False):
    """What any turn may be given."""

    turn_id: str | None
    """Your own id for the turn. Sending it again does not ask again."""
    on_busy: OnBusy
    """What to do if a turn is running: `enqueue`, `reject`, `interrupt` or `rollback`."""


class Caller(Protocol):
    """Who writes, and to which conversation."""

    runtime: Runtime
    conversation: ConversationId
    actor: str


async def prepare_owner(caller: Caller, question: MessagesLike, options: TurnOptions) -> Owner:
    """A turn whose model the caller runs."""
    return _owner(caller, question, options, "handed_over", {})


async def prepare_reply(
    caller: Caller, question: MessagesLike, params: Mapping[str, Any], options: TurnOptions
) -> tuple[Owner, Model]:
    """A turn whose model the ledger calls, and that model."""
    if reserved := params.keys() & {"messages", "stream"}:
        raise InvalidInput(f"params cannot set `{reserved.pop()}`: the ledger does")
    model = caller.runtime.providers.default()
    body = {"model": model.name, "stream": True, "stream_options": {"include_usage": True}}
    body |= storable(dict(params), "params")
    if not body["model"]:
        raise Misconfigured("no model is named: set CHATLEDGER_MODEL, or `model` in params")
    sent = {name: value for name, value in body.items() if value is not None}
    return _owner(caller, question, options, "sent", sent), model


def _owner(
    caller: Caller, question: MessagesLike, options: TurnOptions, source: Source, params: Json
) -> Owner:
    if unknown := options.keys() - TurnOptions.__optional_keys__:
        raise TypeError(f"a turn takes no argument {unknown.pop()!r}")
    if not (messages := as_messages(question)):
        raise InvalidInput("a turn needs a question")
    if (on_busy := options.get("on_busy", "enqueue")) not in _ON_BUSY:
        raise InvalidInput(f"on_busy must be one of {', '.join(_ON_BUSY)}, not {on_busy!r}")
    turn_id = options.get("turn_id")
    send = Send(
        turn_id=new_id() if turn_id is None else check_name(turn_id, "turn_id"),
        owner=new_id(),
        fingerprint=fingerprint([messages, params]),
        input=messages,
        prompt=Prompt(source, params=params),
        on_busy=on_busy,
    )
    return Owner(caller.runtime, caller.conversation, send, caller.actor)

"""Turning a request into a turn: what it adds, and where. The client resends all that it shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict, Field

from chatledger import Chat, Reply
from chatledger.access.grant import Grant
from chatledger.access.write_policy import require_user_messages
from chatledger.api.internals import load
from chatledger.domain.alignment import normalise_message
from chatledger.domain.idempotency import fingerprint
from chatledger.domain.messages import MAX_MESSAGES, has_content
from chatledger.domain.prompt.tool_pairing import open_calls
from chatledger.domain.state import Conversation, Entry, TreeNeeded
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger_services.gateway.http.bodies import RequestBody
from chatledger_services.gateway.routes.ai_sdk.ui_messages import UI_ID, UiMessage


class ChatBody(RequestBody):
    """What `DefaultChatTransport` posts. Apps add fields of their own, which are ignored."""

    model_config = ConfigDict(extra="ignore")

    id: str
    """A whole conversation id, or else a session."""
    messages: list[UiMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(default=None, alias="messageId")
    user: str | None = None
    project: str | None = None
    params: Json | None = None
    """Goes to the model: `tools`, `temperature` and so on."""
    variables: Json | None = None
    """Values for the project's system prompt."""

    @property
    def regenerates(self) -> bool:
        """Whether another answer is asked for."""
        return self.trigger == "regenerate-message"

    @property
    def continues(self) -> bool:
        """Whether the client will add the answer to the assistant message that it ends with."""
        return self.messages[-1].role == "assistant" and not self.regenerates


@dataclass(frozen=True, slots=True)
class Placement:
    """Messages to add under `parent_id`, or the head. With none, answer `parent_id` again."""

    messages: Sequence[Json] = ()
    parent_id: int | None = None

    @property
    def edits(self) -> bool:
        """Whether a message takes the place of a stored one."""
        return bool(self.messages) and self.parent_id is not None


async def start_turn(grant: Grant, chat: Chat, body: ChatBody) -> Reply:
    """Start the turn. It interrupts a running one, since `stop()` tells the server nothing."""
    state = await load(chat)
    asked = fingerprint([body.trigger, body.message_id, body.messages[-1].model_dump()])
    earlier = None if body.regenerates else await _earlier_turn(chat, state, asked)
    if earlier and body.message_id is None:
        return earlier
    try:
        placement = place(state, body)
    except TreeNeeded:
        placement = place(await load(chat, whole_tree=True), body)
    # An edit may go back to an earlier text, and a request whose answer failed may come again.
    if earlier and not placement.edits and await _is_still_current(state, earlier):
        return earlier
    require_user_messages(grant, list(placement.messages), also=["metadata"])
    return await chat.send(
        placement.messages,
        turn_id=f"{asked}.{state.version}",  # Twins that race get one id, and so one turn.
        on_busy="interrupt",
        parent_id=placement.parent_id,
        regenerate=not placement.messages,
        params=body.params,
        variables=body.variables,
    )


async def answer_id(chat: Chat, reply: Reply) -> str:
    """The id that history gives the answer, so that a resumed one takes its place on the page."""
    state = await load(chat)
    if state.open_turn(reply.turn_id):
        return str(state.last_id + 1)
    return str((await reply.ending()).data.get("id", reply.turn_id))


def place(state: Conversation, body: ChatBody) -> Placement:
    """Only an edit or a regeneration of a message that memory has lost raises `TreeNeeded`."""
    if body.continues and (results := _awaited(state, body.messages)):
        return Placement(results)
    at = _last_question(body.messages)
    question = body.messages[at].stored()
    if not any(map(has_content, question)):
        raise InvalidInput("the question is empty: it needs a text or a file part")
    if state.last_id == len(state.memory.preamble):
        return Placement(
            [message for each in body.messages for message in each.stored(earlier=True)]
        )
    goes_back = body.regenerates or body.continues or body.message_id is not None
    if goes_back and (entry := _find(state, body.messages[at].id)):
        unchanged = [normalise_message(entry.message)] == list(map(normalise_message, question))
        return Placement((), entry.id) if unchanged else Placement(question, entry.parent)
    return Placement([*_awaited(state, body.messages[:at]), *question])


def _last_question(messages: Sequence[UiMessage]) -> int:
    for at in reversed(range(len(messages))):
        if messages[at].role == "user":
            return at
    raise InvalidInput("`messages` holds no user message, and no tool result that is awaited")


def _awaited(state: Conversation, messages: Sequence[UiMessage]) -> list[Json]:
    """The results of open calls, however far back. Of calls with one id, the latest counts."""
    waiting = {call["id"] for call in open_calls(state.memory.entries)}
    if not waiting:
        return []
    latest = {call_id: result for each in messages for call_id, result in each.results()}
    return [result for call_id, result in latest.items() if result and call_id in waiting]


def _find(state: Conversation, ui_id: str) -> Entry | None:
    return _question_in(state.memory.entries, ui_id) or _question_in(state.whole_tree(), ui_id)


def _question_in(entries: Sequence[Entry], ui_id: str) -> Entry | None:
    """A page that has loaded its messages from history knows them by the ledger's ids."""
    questions = [entry for entry in reversed(entries) if entry.role == "user"]
    sent = (e for e in questions if (e.message.get("metadata") or {}).get(UI_ID) == ui_id)
    return next(sent, None) or next((e for e in questions if str(e.id) == ui_id), None)


async def _earlier_turn(chat: Chat, state: Conversation, asked: str) -> Reply | None:
    for receipt in reversed([*state.receipts, *(turn.receipt for turn in state.open_turns)]):
        if receipt.is_turn and receipt.key.startswith(f"{asked}."):
            return await chat.attach(receipt.key)
    return None


async def _is_still_current(state: Conversation, reply: Reply) -> bool:
    return bool(state.open_turn(reply.turn_id)) or (await reply.ending()).status == "completed"

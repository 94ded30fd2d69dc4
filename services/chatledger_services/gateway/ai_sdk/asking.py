"""From a request to its turn: a new one, or the one that the same request started before."""

from chatledger import Chat, Reply
from chatledger.access.grant import Grant
from chatledger.access.saying import require_own_words
from chatledger.domain.receipts import fingerprint
from chatledger.domain.state import Conversation, TreeNeeded
from chatledger.states import whole_state
from chatledger_services.gateway.ai_sdk.placing import ChatBody, place


async def ask(grant: Grant, chat: Chat, body: ChatBody) -> Reply:
    """Start the turn. It interrupts a running one, since `stop()` tells the server nothing."""
    state = await chat.runtime.loader.state(chat.conversation)
    asked = fingerprint([body.trigger, body.message_id, body.messages[-1].model_dump()])
    earlier = None if body.regenerates else await _earlier_turn(chat, state, asked)
    if earlier and body.message_id is None:
        return earlier
    try:
        placement = place(state, body)
    except TreeNeeded:
        placement = place(await whole_state(chat.runtime, chat.conversation), body)
    # An edit may go back to an earlier text, and a request whose answer failed may come again.
    if earlier and not placement.edits and await _still_stands(state, earlier):
        return earlier
    require_own_words(grant, list(placement.messages), also=["metadata"])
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
    state = await chat.runtime.loader.state(chat.conversation)
    if state.open_turn(reply.turn_id):
        return str(state.last_id + 1)
    return str((await reply.ending()).data.get("id", reply.turn_id))


async def _earlier_turn(chat: Chat, state: Conversation, asked: str) -> Reply | None:
    for receipt in reversed([*state.receipts, *(turn.receipt for turn in state.open_turns)]):
        if receipt.is_turn and receipt.key.startswith(f"{asked}."):
            return await chat.attach(receipt.key)
    return None


async def _still_stands(state: Conversation, reply: Reply) -> bool:
    return bool(state.open_turn(reply.turn_id)) or (await reply.ending()).status == "completed"

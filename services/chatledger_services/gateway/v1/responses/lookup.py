"""Finding the response or the conversation that a caller names by an id of this API."""

from fastapi import Request

from chatledger import Chat, Ledger
from chatledger.api.internals import load, parts_of
from chatledger.errors import NotFound
from chatledger.turns.issued_ids import Reach
from chatledger_services.gateway.dependencies import scoped_chat
from chatledger_services.gateway.v1.responses.ids import conversation_of
from chatledger_services.gateway.v1.responses.stored import StoredResponse, StoredResponses


def stored_responses(request: Request) -> StoredResponses:
    """The gateway's, which it makes on first use."""
    state = request.app.state
    if not hasattr(state, "stored_responses"):
        parts = parts_of(state.ledger)
        state.stored_responses = StoredResponses(parts.turns, parts.events, parts.issued_ids)
    stored: StoredResponses = state.stored_responses
    return stored


def reach_of(request: Request) -> Reach:
    """An id out of the caller's reach is answered as an unknown one, so that it proves nothing."""
    return lambda conversation: request.auth.reaches(conversation.project, conversation.user)


async def existing_response(request: Request, ledger: Ledger, response_id: str) -> StoredResponse:
    """The stored response with this id."""
    stored = await stored_responses(request).find(response_id, reach_of(request))
    await scoped_chat(request, ledger.conversation(str(stored.conversation)))
    return stored


async def existing_conversation(request: Request, ledger: Ledger, api_id: str) -> Chat:
    """The conversation with this id of the Conversations API, unless it has been removed."""
    named = conversation_of(api_id)
    # A `conv_` id out of reach is an unknown one, as at OpenAI. A whole id is refused as ever.
    if named is not None and (":" in api_id or reach_of(request)(named)):
        chat = await scoped_chat(request, ledger.conversation(str(named)))
        state = await load(chat)
        if state.version and not (state.removed or state.erased):
            return chat
    raise NotFound("there is no such conversation")

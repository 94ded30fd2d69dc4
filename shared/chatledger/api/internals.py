"""What the services, `access` and the integrations need beyond `Ledger` and `Chat`.

It is no part of the library's interface, and may change in any release.
"""

from chatledger.api.chat import Chat
from chatledger.api.ledger import Ledger
from chatledger.domain.state import Conversation
from chatledger.turns.external import ExternalTurn
from chatledger.wiring import Parts


def parts_of(handle: Ledger | Chat) -> Parts:
    """The parts of the process behind a handle, such as its `vault`, `turns` and `providers`."""
    return handle._parts  # noqa: SLF001


async def load(chat: Chat, *, whole_tree: bool = False) -> Conversation:
    """The domain's state of a chat. With `whole_tree`, that has every message of every branch."""
    loader = parts_of(chat).loader
    return await (loader.whole_state if whole_tree else loader.state)(chat.conversation)


def external_turn(chat: Chat, turn_id: str) -> ExternalTurn:
    """A turn that `start_external` began, in this process or another."""
    return ExternalTurn(parts_of(chat).turns, chat.conversation, chat.actor, turn_id)

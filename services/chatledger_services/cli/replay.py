"""`chatledger replay`."""

from contextlib import aclosing
from typing import TYPE_CHECKING

from chatledger.errors import NotFound
from chatledger_services.cli.connecting import with_ledger
from chatledger_services.cli.options import AsJson, Conversation, DatabaseUrl, DataDir, NatsUrl
from chatledger_services.cli.terminal import say, say_json

if TYPE_CHECKING:
    from chatledger import Ledger


def replay(
    conversation: Conversation,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Show a conversation from the log."""
    from chatledger_services.cli.narration import Narrator

    async def show(ledger: "Ledger") -> None:
        narrator, event = Narrator(say), None
        async with aclosing(ledger.conversation(conversation).events()) as events:
            async for event in events:
                if as_json:
                    say_json(event.model_dump(mode="json"))
                else:
                    narrator.tell(event)
        if event is None:
            raise NotFound(f"there is no conversation {conversation}")
        narrator.finish()

    with_ledger(show, data_dir=data_dir, nats_url=nats_url, database_url=database_url)

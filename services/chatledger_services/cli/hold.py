"""`chatledger hold` and `chatledger release`."""

from typing import Annotated

from typer import Option

from chatledger_services.cli.connecting import with_ledger
from chatledger_services.cli.options import (
    DatabaseUrl,
    DataDir,
    NatsUrl,
    OneConversation,
    WholeUser,
    as_text,
)
from chatledger_services.cli.terminal import counted, say

Reason = Annotated[str | None, Option(metavar="TEXT", help="Kept in the log.", callback=as_text)]


def hold(
    conversation: OneConversation = None,
    user: WholeUser = None,
    reason: Reason = None,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Put conversations under legal hold, which forbids their erasure."""
    count = with_ledger(
        lambda ledger: ledger.hold(conversation, user=user, reason=reason),
        data_dir=data_dir,
        nats_url=nats_url,
        database_url=database_url,
    )
    say(f"put {counted(count, 'more conversation')} under hold")


def release(
    conversation: OneConversation = None,
    user: WholeUser = None,
    reason: Reason = None,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Lift a legal hold."""
    count = with_ledger(
        lambda ledger: ledger.release(conversation, user=user, reason=reason),
        data_dir=data_dir,
        nats_url=nats_url,
        database_url=database_url,
    )
    say(f"released {counted(count, 'conversation')}")

"""`chatledger rotate-key`."""

from chatledger_services.cli.connecting import with_ledger
from chatledger_services.cli.options import DatabaseUrl, DataDir, NatsUrl
from chatledger_services.cli.terminal import counted, say


def rotate_key(
    data_dir: DataDir = None, nats_url: NatsUrl = None, database_url: DatabaseUrl = None
) -> None:
    """Wrap every key with CHATLEDGER_ENCRYPTION_KEY, and retire the previous master key."""
    count = with_ledger(
        lambda ledger: ledger.rotate_key(),
        data_dir=data_dir,
        nats_url=nats_url,
        database_url=database_url,
    )
    say(f"rewrapped {counted(count, 'key')}. Only older backups still need the previous one")

"""What an analyst asks of the ledger."""

from chatledger.handle import Handle


class Analytics(Handle):
    """The part of `Ledger` that an analyst uses."""

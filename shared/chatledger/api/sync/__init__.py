"""The library without `async`: the same objects, run on an event loop in a private thread."""

from chatledger.api.sync.handles import SyncChat, SyncLedger, connect_sync

__all__ = ["SyncChat", "SyncLedger", "connect_sync"]

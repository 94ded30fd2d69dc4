"""The system of record for LLM conversations. Start with `connect`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chatledger import errors
from chatledger.errors import LedgerError

if TYPE_CHECKING:
    from chatledger.api.chat import Chat, Reply, Turn, Window
    from chatledger.api.ledger import Ledger, connect
    from chatledger.api.restoring import restore
    from chatledger.api.sync import SyncChat, SyncLedger, connect_sync
    from chatledger.domain.projects import Project
    from chatledger.domain.recorded import RecordedEvent
    from chatledger.settings import Settings
    from chatledger.views.pages import Page

__all__ = [
    "Chat",
    "Ledger",
    "LedgerError",
    "Page",
    "Project",
    "RecordedEvent",
    "Reply",
    "Settings",
    "SyncChat",
    "SyncLedger",
    "Turn",
    "Window",
    "connect",
    "connect_sync",
    "errors",
    "restore",
]

# Names load on first use, so that importing the domain loads no database or NATS client.
_HOMES = {
    "Chat": "api.chat",
    "Ledger": "api.ledger",
    "Page": "views.pages",
    "Project": "domain.projects",
    "RecordedEvent": "domain.recorded",
    "Reply": "api.chat",
    "Settings": "settings",
    "SyncChat": "api.sync",
    "SyncLedger": "api.sync",
    "Turn": "api.chat",
    "Window": "api.chat",
    "connect": "api.ledger",
    "connect_sync": "api.sync",
    "restore": "api.restoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'chatledger' has no attribute {name!r}")
    return getattr(import_module(f"chatledger.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

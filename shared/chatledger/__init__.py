"""The system of record for LLM conversations. Start with `connect`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chatledger import errors
from chatledger.errors import LedgerError

if TYPE_CHECKING:
    from chatledger.api.chat import Chat, Reply, Turn, Window
    from chatledger.api.ledger import Ledger, connect
    from chatledger.api.restoring import restore
    from chatledger.api.sync.handles import SyncChat, SyncLedger, connect_sync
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
_MODULES = (
    *("settings", "domain.projects", "domain.recorded", "views.pages"),
    *("api.chat", "api.ledger", "api.restoring", "api.sync.handles"),
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'chatledger' has no attribute {name!r}")
    modules = (import_module(f"chatledger.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__

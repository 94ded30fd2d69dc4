"""What a bundle says that it holds. See docs/log-format.md."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from chatledger.audit.seal import Key

MANIFEST = "manifest.json"
SIGNATURE = "manifest.sig"


class Listed(msgspec.Struct, frozen=True, omit_defaults=True):
    """One conversation, and where its chain ends."""

    key: Key
    conversation: str
    """Its id, or its key again if it has been erased."""
    version: int
    commits: int
    hash: str
    secret: Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)] | None = None
    """The key that its commits are encrypted with, if any is."""


class Manifest(msgspec.Struct, frozen=True):
    """The signed table of contents."""

    format: Literal["chatledger-bundle/1"]
    time: datetime
    public_key: str
    conversations: list[Listed]


def chain_name(key: str) -> str:
    """The member that holds the commits of the conversation with this key."""
    return f"conversations/{key}.jsonl"

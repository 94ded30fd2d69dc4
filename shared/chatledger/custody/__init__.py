"""Keeping and not keeping: holds, erasure, archives, backups and the master key."""

from chatledger.custody.api import Custody

__all__ = ["Custody"]

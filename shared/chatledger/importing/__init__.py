"""Read conversations from files that other tools wrote."""

from chatledger.importing.files import read_file
from chatledger.importing.outcomes import BadRecord, Imported

__all__ = ["BadRecord", "Imported", "read_file"]

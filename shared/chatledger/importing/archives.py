"""Find the conversations in a zip. Nothing is unpacked to disk."""

import re
from pathlib import PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from chatledger.errors import InvalidInput, TooLarge
from chatledger.importing.outcomes import UnknownFormat

MAX_UNPACKED_BYTES = 8 * 2**30

_EXPORTED = re.compile(r"conversations(-\d+)?\.json")
_JSON = re.compile(r"[^.].*\.jsonl?", re.IGNORECASE)
_ENCRYPTED = 0x1


def conversation_members(name: str, archive: ZipFile) -> list[ZipInfo]:
    """An export's own files if it has them, since its other JSON is settings and uploads."""
    members = _named(_EXPORTED, archive) or _named(_JSON, archive)
    if not members:
        raise UnknownFormat(name, f"a zip with no JSON file, only {archive.namelist()!r:.200}")
    # zipfile never reads past a member's stated size, so a false one cannot pass this limit.
    size = sum(member.file_size for member in members)
    if size > MAX_UNPACKED_BYTES:
        raise TooLarge(f"{name} unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
    for member in members:
        if member.flag_bits & _ENCRYPTED:
            raise InvalidInput(f"{name} needs a password: unpack it first")
        # For other methods, zipfile does not bound what a single read unpacks.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise InvalidInput(f"{name} is not compressed with deflate: unpack it first")
    return members


def _named(pattern: re.Pattern[str], archive: ZipFile) -> list[ZipInfo]:
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    return [member for member in members if pattern.fullmatch(PurePosixPath(member.filename).name)]

"""From stored bytes to a commit. It needs no server, so a bundle is checked by the same code."""

import msgspec
from msgspec.structs import replace

from chatledger.log.blobs import POINTER_PREFIX, check_blob
from chatledger.log.commit import (
    CLEAR,
    Commit,
    CommitBody,
    Header,
    PortableRecord,
    Record,
    assemble,
    checksum,
    read_body,
)
from chatledger.log.encryption import Cipher
from chatledger.log.signing import check_signature


def decode_record(
    record: Record, header: Header, blob: bytes | None, cipher: Cipher | None
) -> Commit:
    """The commit that `record` stores, given its blob and its key if it has them."""
    commit, body, data = _decode(record, header, blob, cipher)
    if (event := body.events[0]).type != "conversation.redacted":
        return commit
    check_signature(record, "redaction", data, event.signer, event.signature)
    lines = msgspec.convert(body.restates or [], list[PortableRecord])
    # They have no sequence any more. This one makes a reader go on at the marker.
    place = replace(record, seq=record.seq - 1)
    return replace(commit, restated=[(x, decode_restated(place, x, cipher)) for x in lines])


def decode_restated(place: Record, stored: PortableRecord, cipher: Cipher | None) -> Commit:
    """A commit that a redaction's marker vouches for. A replacement has the old commit's hash."""
    record = replace(place, header=stored.header, body=stored.body)
    commit, _, _ = _decode(record, record.parse_header(), stored.blob, cipher)
    digest = stored.replaces or commit.position.digest
    return replace(commit, position=commit.position._replace(digest=digest))


def _decode(
    record: Record, header: Header, blob: bytes | None, cipher: Cipher | None
) -> tuple[Commit, CommitBody, bytes]:
    data = record.body
    if header.checksum != checksum(data):
        raise record.damaged("does not match its checksum")
    if data.startswith(POINTER_PREFIX):
        data = check_blob(record, blob or b"")
    if header.key_id != CLEAR:
        if cipher is None or (plain := cipher.open(data, record.key)) is None:
            raise record.damaged("cannot be decrypted: its key is gone, or it was changed")
        data = plain
    body = read_body(record, data)
    commit = assemble(record, body, header.previous, header.first_version, len(data))
    if commit.is_tombstone and not record.is_tombstone:
        raise record.damaged("is a tombstone for another conversation")
    return commit, body, data

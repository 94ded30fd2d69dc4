"""A redaction's marker: a signed commit that restates every commit before it."""

from collections.abc import Sequence

import msgspec

from chatledger.log.commit import (
    Commit,
    CommitBody,
    PortableRecord,
    Position,
    write_body,
    write_header,
)
from chatledger.log.signing import Signer, signed_commit


def replacement(old: Commit, body: CommitBody) -> PortableRecord:
    """It keeps the old commit's hash, but not the random id without which no guess can be tried."""
    before, data = Position(old.start_version - 1, 0, old.previous), write_body(body)
    return PortableRecord(write_header(before, data), data, replaces=old.position.digest)


def signed_marker(
    signer: Signer, after: Position, body: CommitBody, restated: Sequence[PortableRecord]
) -> CommitBody:
    """`body`, whose first event is the redaction, with the commits that it restates."""
    body = body.model_copy(update={"restates": msgspec.to_builtins(restated)})
    return signed_commit(signer, "redaction", after, body)

"""A redaction's marker: a signed commit that restates every commit before it."""

from collections.abc import Sequence

import msgspec

from chatledger.domain.events import ConversationRedacted, Event
from chatledger.log.commit import (
    Commit,
    CommitBody,
    PortableRecord,
    Position,
    write_body,
    write_header,
)
from chatledger.log.signing import Signer, redaction_bytes


def replacement(old: Commit, body: CommitBody) -> PortableRecord:
    """It keeps the old commit's hash, but not the random id without which no guess can be tried."""
    before, data = Position(old.start_version - 1, 0, old.previous), write_body(body)
    return PortableRecord(write_header(before, data), data, replaces=old.position.digest)


def signed_marker(
    signer: Signer, after: Position, body: CommitBody, restated: Sequence[PortableRecord]
) -> CommitBody:
    """`body`, whose first event is the redaction, with the commits that it restates."""
    event, *others = body.events
    assert isinstance(event, ConversationRedacted)

    def events(signature: str) -> list[Event]:
        signed = event.model_copy(update={"signer": signer.public_key, "signature": signature})
        return [signed, *others]

    body = body.model_copy(update={"events": events(""), "restates": msgspec.to_builtins(restated)})
    data = redaction_bytes(after.version + 1, after.digest, write_body(body))
    return body.model_copy(update={"events": events(signer.sign(data))})

"""Ed25519 signatures over bytes, JSON objects and commits. It needs no server."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, Self, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from chatledger.domain.events import ConversationErased
from chatledger.domain.values import Json, canonical, decode
from chatledger.errors import Misconfigured
from chatledger.log.commit import CommitBody, PortableRecord, Position, Record, write_body

SignaturePurpose = Literal["list", "order", "receipt", "signers"]
"""What is signed for one purpose is worthless for another."""

SignedKind = Literal["tombstone", "redaction"]
"""The commits that are signed, each in its first event."""

Signed = TypeVar("Signed")

_SHORTEST_SECRET = 32


class Signer:
    """A private key."""

    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public_key = self._key.public_key().public_bytes_raw().hex()
        self.rule_key = hashlib.sha256(b"chatledger standing redactions\n" + seed).digest()
        """The key that encrypts the rules of standing redactions."""

    @classmethod
    def from_secret(cls, secret: str, source: str) -> Self:
        """The key that a setting or a file, which `source` names, stands for."""
        if len(secret := secret.strip()) < _SHORTEST_SECRET:
            raise Misconfigured(
                f"{source}: a signing key needs at least {_SHORTEST_SECRET} characters: "
                "make one with `openssl rand -hex 32`"
            )
        return cls(hashlib.sha256(secret.encode()).digest())

    def sign(self, data: bytes) -> str:
        """The signature of `data`."""
        return self._key.sign(data).hex()

    def sign_json(self, purpose: SignaturePurpose, value: Json) -> Json:
        """The object with two more fields, `signer` and `signature`."""
        value = value | {"signer": self.public_key}
        return value | {"signature": self.sign(_signed_bytes(purpose, value))}

    def sign_fields(self, purpose: SignaturePurpose, value: Signed) -> Signed:
        """The same for a struct or a dataclass that has those two fields."""
        return msgspec.convert(self.sign_json(purpose, msgspec.to_builtins(value)), type(value))


def signer_of(purpose: SignaturePurpose, value: Json) -> str | None:
    """The public key that signed an object. None if it has no signature, or one that is wrong."""
    signer, signature = value.get("signer"), value.get("signature")
    if isinstance(signer, str) and isinstance(signature, str):
        return signer if _is_valid(_signed_bytes(purpose, value), signature, signer) else None
    return None


def signature_fault(
    data: bytes, signature: str, signer: str, trusted: Collection[str] | None
) -> str | None:
    """Why `data` cannot be taken as signed by a `trusted` key, or else by the one it names."""
    if trusted is not None and signer not in trusted:
        return f"was signed by {signer[:64]}, which is not the expected key"
    return None if _is_valid(data, signature, signer) else "does not match its signature"


def public_keys(text: str | None) -> set[str] | None:
    """The keys that a person gave, with commas or spaces between them."""
    return None if text is None else set(text.lower().replace(",", " ").split())


def _signed_bytes(purpose: SignaturePurpose, value: Json) -> bytes:
    return b"chatledger %b\n%b" % (purpose.encode(), canonical(value | {"signature": ""}))


def _is_valid(data: bytes, signature: str, signer: str) -> bool:
    with suppress(InvalidSignature, ValueError):
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer))
        key.verify(bytes.fromhex(signature), data)
        return True
    return False


def check_signature(
    record: Record, kind: SignedKind, body: bytes, signer: str, signature: str
) -> None:
    """Raise `Damaged` unless the key that a commit names has signed `body`, its plain bytes."""
    header, blank = record.parse_header(), body.replace(signature.encode(), b"", 1)
    data = _commit_bytes(kind, header.first_version, header.previous, blank)
    is_unmarked = kind == "redaction" and not record.is_redaction
    if is_unmarked or not _is_valid(data, signature, signer):
        raise record.damaged(f"is a forged {kind}: it does not match its signature")


def signed_tombstone(
    signer: Signer, key: str, after: Position, event: ConversationErased, actor: str
) -> CommitBody:
    """The body of the tombstone that follows `after` in the conversation with this key."""
    body = CommitBody(conversation=key, time=datetime.now(UTC), actor=actor, events=[event])
    return _signed_commit(signer, "tombstone", after, body)


def signed_marker(
    signer: Signer, after: Position, body: CommitBody, restated: Sequence[PortableRecord]
) -> CommitBody:
    """A redaction's marker: `body`, which starts with the redaction, and the commits before it."""
    body = body.model_copy(update={"restates": msgspec.to_builtins(restated)})
    return _signed_commit(signer, "redaction", after, body)


def tombstone_signer(record: Record) -> str | None:
    """The key that signed a tombstone which parses, or None if none did. `Damaged` if it lies."""
    event = decode(record.body)["events"][0]
    if (signer := event.get("signer")) is None:
        return None
    check_signature(record, "tombstone", record.body, signer, event.get("signature") or "")
    return str(signer)


def _signed_commit(
    signer: Signer, kind: SignedKind, after: Position, body: CommitBody
) -> CommitBody:
    """`body`, with a signature over its bytes and its place in the chain."""
    event, *others = body.events

    def with_signature(signature: str) -> CommitBody:
        first = event.model_copy(update={"signer": signer.public_key, "signature": signature})
        return body.model_copy(update={"events": [first, *others]})

    data = _commit_bytes(kind, after.version + 1, after.digest, write_body(with_signature("")))
    return with_signature(signer.sign(data))


def _commit_bytes(kind: SignedKind, version: int, previous: str, body: bytes) -> bytes:
    return b"chatledger %b\n%d %b\n%b" % (kind.encode(), version, previous.encode(), body)

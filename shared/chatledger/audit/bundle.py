"""Writing a bundle: conversations exactly as they are stored, in a zip that needs no server."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec

from chatledger.audit.prompts import DanglingReference, read_quote
from chatledger.audit.seal import Key
from chatledger.audit.selection import Selection
from chatledger.domain.attachments import hash_of
from chatledger.domain.prompt.quotes import QuoteSource
from chatledger.domain.values import encode, sha256
from chatledger.errors import Conflict
from chatledger.log.address import Address
from chatledger.log.attachments import AttachmentStore
from chatledger.log.commit import Commit
from chatledger.log.log import Log
from chatledger.log.signing import Signer
from chatledger.support.files import atomic_write
from chatledger.views.runner.rebuild import OnProgress

MANIFEST = "manifest.json"
SIGNATURE = "manifest.sig"
_BATCH_BYTES = 2**20


class ManifestEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One conversation, and where its chain ends."""

    key: Key
    conversation: str
    """Its id, or its key again if it has been erased."""
    version: int
    commits: int
    hash: str
    secret: Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)] | None = None
    """The key that its commits are encrypted with, if any is."""
    attachments: list[str] = []
    """The hashes of its attachments."""
    recalled: str | None = None
    """The hash of the member with the text that its requests quote, if they quote any."""


class RecalledText(msgspec.Struct, frozen=True):
    """Just what a request quotes of another conversation. It has no `text` if that is erased."""

    source: QuoteSource
    text: str | None


class BundleManifest(msgspec.Struct, frozen=True):
    """The signed table of contents."""

    format: Literal["chatledger-bundle/1"]
    time: datetime
    public_key: str
    conversations: list[ManifestEntry]
    selection: Selection | None = None
    """Releases 0.1.0 and 0.2.0 stated none."""


def chain_name(key: str) -> str:
    """The member that holds the commits of the conversation with this key."""
    return f"conversations/{key}.jsonl"


def attachment_name(key: str, digest: str) -> str:
    """The member that holds the data of one of its attachments."""
    return f"attachments/{key}/{digest}"


def recalled_name(key: str) -> str:
    """The member that holds the text that its requests quote."""
    return f"recalled/{key}.json"


async def write_bundle(
    log: Log,
    signer: Signer,
    path: Path,
    chosen: Sequence[Address],
    selection: Selection,
    on_progress: OnProgress | None,
) -> BundleManifest:
    """Write it whole or not at all. A damaged conversation stops it, since it is signed."""
    now = datetime.now(UTC)
    manifest = BundleManifest("chatledger-bundle/1", now, signer.public_key, [], selection)
    with atomic_write(path) as file, ZipFile(file, "w", ZIP_DEFLATED) as bundle:
        for done, address in enumerate(chosen, 1):
            manifest.conversations.append(await _add(bundle, log, address))
            if on_progress:
                on_progress(done, len(chosen))
        bundle.writestr(MANIFEST, data := encode(manifest))
        bundle.writestr(SIGNATURE, signer.sign(data))
    return manifest


async def _add(bundle: ZipFile, log: Log, address: Address) -> ManifestEntry:
    last, count, batch = None, 0, bytearray()
    named: dict[str, AttachmentStore] = {}
    quoted: dict[QuoteSource, None] = {}
    with bundle.open(chain_name(address.key), "w", force_zip64=True) as member:
        async with aclosing(log.read_as_stored(address)) as links:
            async for stored, commit in links:
                last, count = commit, count + 1
                named |= {each: AttachmentStore.of(log, commit) for each in commit.attachments}
                quoted |= dict.fromkeys(_quoted_in(commit))
                batch += encode(stored) + b"\n"
                if len(batch) > _BATCH_BYTES:
                    await asyncio.to_thread(member.write, batch)
                    batch = bytearray()
        member.write(batch)
    if last is None or (last.is_tombstone and count > 1):
        raise Conflict(f"{address.subject} was erased during the export: run it again")
    for reference, store in named.items():
        name = attachment_name(address.key, hash_of(reference))
        await asyncio.to_thread(bundle.writestr, name, await store.read(reference), compresslevel=1)
    cipher = await log.keyring.find(address.key) if log.keyring and not last.is_tombstone else None
    end, secret = last.position, cipher.secret if cipher else None
    hashes = list(map(hash_of, named))
    recalled = await _add_recalled(bundle, log, address.key, quoted) if quoted else None
    return ManifestEntry(
        address.key, last.conversation, end.version, count, end.digest, secret, hashes, recalled
    )


def _quoted_in(commit: Commit) -> Iterator[QuoteSource]:
    for event in commit.events:
        for part in event.quotations() if event.type == "model.requested" else ():
            with suppress(msgspec.ValidationError):  # Replay names a malformed one.
                yield from msgspec.convert(part["quotes"], list[QuoteSource])


async def _add_recalled(bundle: ZipFile, log: Log, key: str, places: Iterable[QuoteSource]) -> str:
    texts = []
    for place in places:
        with suppress(DanglingReference):  # Its request is then shown as unproven.
            quote = await read_quote(log, place)
            texts.append(RecalledText(place, quote.text if quote else None))
    bundle.writestr(recalled_name(key), data := encode(texts))
    return sha256(data)

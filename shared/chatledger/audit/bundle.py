"""Writing a bundle: conversations exactly as they are stored, in a zip that needs no server."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec

from chatledger.audit.past import in_zone
from chatledger.audit.prompts import DanglingReference, read_quote
from chatledger.audit.seal import Key
from chatledger.domain.attachments import hash_of
from chatledger.domain.events import MessageAdded, TurnEnding
from chatledger.domain.ids import (
    ADMIN_EVENTS,
    PROFILES,
    PROJECTS,
    RESERVED_PROJECTS,
    ConversationId,
    check_project,
    corrected_project,
    user_id,
)
from chatledger.domain.prompt.quotes import QuoteSource
from chatledger.domain.values import encode, sha256
from chatledger.errors import Conflict
from chatledger.log.address import Address
from chatledger.log.attachments import AttachmentStore
from chatledger.log.commit import Commit, Record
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


def chain_name(key: str) -> str:
    """The member that holds the commits of the conversation with this key."""
    return f"conversations/{key}.jsonl"


def attachment_name(key: str, digest: str) -> str:
    """The member that holds the data of one of its attachments."""
    return f"attachments/{key}/{digest}"


def recalled_name(key: str) -> str:
    """The member that holds the text that its requests quote."""
    return f"recalled/{key}.json"


@dataclass(frozen=True, slots=True)
class ConversationFilter:
    """A conversation must meet every condition that is given. It is then taken whole."""

    project: str | None = None
    user: str | None = None
    conversation: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    aliased: frozenset[str] = frozenset()
    """The keys of the user's conversations that are stored under another id."""

    def __post_init__(self) -> None:
        if self.project is not None:
            check_project(self.project)
        if self.user is not None:
            object.__setattr__(self, "user", user_id(self.user))

    def may_admit(self, address: Address) -> bool:
        """Whether its subject allows it. A user's corrections to a profile are in no project."""
        if self.project in (None, address.project):
            return True
        return self.user is not None and address.project == PROFILES

    async def admits(self, log: Log, address: Address) -> bool:
        """Whether a candidate is the user's, and has a message in the period."""
        if self.user is not None and address.key not in self.aliased:
            head = await log.head(address)
            if head is None or self.user != await _user_of(log, address, head):
                return False
            if self.project not in (None, address.project):
                record = ConversationId.parse((await log.open(head)).conversation)
                if corrected_project(record) != self.project:
                    return False
        if self.since is self.until is None:
            return True
        async with aclosing(log.read_versions(address)) as commits:
            async for commit in commits:
                if any(map(self.is_in_period, _times(address, commit))):
                    return True
        return False

    def is_in_period(self, time: datetime) -> bool:
        """`since` is inclusive, and `until` is not."""
        has_begun = self.since is None or in_zone(self.since) <= in_zone(time)
        return has_begun and (self.until is None or in_zone(time) < in_zone(self.until))


def _times(address: Address, commit: Commit) -> Iterator[datetime]:
    """When each message was written. What can hold no message goes by the time of its commit."""
    if commit.is_tombstone or address.project in RESERVED_PROJECTS:
        yield commit.time
    for event in commit.events:
        if isinstance(event, MessageAdded):
            yield event.created_at or commit.time
        elif isinstance(event, TurnEnding) and event.message is not None:
            yield commit.time


async def _user_of(log: Log, address: Address, record: Record) -> str | None:
    if record.is_tombstone or address.project in (PROJECTS, ADMIN_EVENTS):
        return None
    return ConversationId.parse((await log.open(record)).conversation).user


async def write_bundle(
    log: Log,
    signer: Signer,
    path: Path,
    candidates: Sequence[Address],
    selection: ConversationFilter,
    on_progress: OnProgress | None,
) -> BundleManifest:
    """Write it whole or not at all. A damaged conversation stops it, since it is signed."""
    manifest = BundleManifest("chatledger-bundle/1", datetime.now(UTC), signer.public_key, [])
    with atomic_write(path) as file, ZipFile(file, "w", ZIP_DEFLATED) as bundle:
        for done, address in enumerate(candidates, 1):
            if await selection.admits(log, address):
                manifest.conversations.append(await _add(bundle, log, address))
            if on_progress:
                on_progress(done, len(candidates))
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

"""Seals: signed lists of every conversation's head, and checking the log against one."""

from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import msgspec

from chatledger.domain.events import AdminEvent, ConversationErased, ConversationRedacted
from chatledger.domain.ids import admin_record
from chatledger.domain.values import canonical
from chatledger.errors import InvalidInput, TooLarge
from chatledger.log.address import Address, is_key_in, partition_address
from chatledger.log.commit import Commit, Damaged, Record
from chatledger.log.inventory import readable_commits
from chatledger.log.log import Log
from chatledger.log.signing import Signer, signature_fault
from chatledger.support.files import atomic_write
from chatledger.views.runner.rebuild import OnProgress

MAX_SEAL_BYTES = 2**30

Key = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]


class Head(NamedTuple):
    """A conversation's last commit: the version that it starts at, and its hash."""

    first_version: int
    digest: str


class Seal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """It names conversations only by key, so it may outlive their erasure."""

    format: Literal["chatledger-seal/1", "chatledger-seal/2"]
    """The second says that every later erasure is signed."""
    time: datetime
    public_key: str
    heads: dict[Key, Head]
    signature: str = ""

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """The seal in a file. Its signature is not yet checked."""
        with Path(path).open("rb") as file:
            data = file.read(MAX_SEAL_BYTES + 1)
        if len(data) > MAX_SEAL_BYTES:
            raise TooLarge(f"{path} is not a seal: the limit is {MAX_SEAL_BYTES:,} bytes")
        try:
            return msgspec.json.decode(data, type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidInput(f"{path} is not a seal: {error}") from None

    def write(self, path: Path) -> None:
        """Store it durably."""
        with atomic_write(path) as file:
            file.write(canonical(self) + b"\n")

    def fault(self, trusted: Collection[str] | None) -> str | None:
        """Why it cannot be trusted, if it cannot."""
        unsigned = canonical(msgspec.structs.replace(self, signature=""))
        return signature_fault(unsigned, self.signature, self.public_key, trusted)


async def make_seal(log: Log, signer: Signer, on_progress: OnProgress | None) -> Seal:
    """Seal what can be read of the log as it is now. Writers may go on."""
    time, heads = datetime.now(UTC), {}
    async for address, records in _scan_conversations(log, on_progress):
        for record in reversed(records):
            with suppress(Damaged):  # `verify` names it, and it must not stop every later seal.
                heads[address.key] = Head(record.first_version, record.digest)
                break
    seal = Seal("chatledger-seal/2", time, signer.public_key, heads)
    return msgspec.structs.replace(seal, signature=signer.sign(canonical(seal)))


class Finding(NamedTuple):
    """What a check has to say of a conversation. One that is `lawful` is a note, not a problem."""

    cause: str
    lawful: bool = False


VANISHED = Finding("has vanished since the seal: the log holds neither it nor a tombstone")
REWRITTEN = Finding("has been rewritten since the seal: its chain no longer has the sealed commit")
_RESTATED = Finding("has been redacted since the seal, and its chain holds", lawful=True)
_ARCHIVED = Finding("has been archived since the seal, and its archive holds", lawful=True)


def redaction_note(commit: Commit, event: ConversationRedacted) -> Finding:
    """Who redacted what place, when and why."""
    places, time = ", ".join(map(str, event.versions)), f"{commit.time:%Y-%m-%dT%H:%M:%S%z}"
    cause = f"versions {places} were redacted at {time} by {commit.actor}"
    return Finding(cause + (f" ({event.reason})" if event.reason else ""), lawful=True)


async def redactions(log: Log, vouched: set[str] | None) -> AsyncIterator[tuple[str, Finding]]:
    """Each redaction in the log, with its conversation. Any `vouched` keys must have signed it."""
    seen, moved = set[Address](), dict[Address, None]()
    async for address, records in _scan_conversations(log):
        with suppress(Damaged):
            is_archived = address not in seen and records[0].first_version > 1
            if is_archived or any(record.is_redaction for record in records):
                moved[address] = None
        seen.add(address)
    for address in moved:
        async for commit in readable_commits(log, address):
            if (event := commit.events[0]).type == "conversation.redacted":
                note = redaction_note(commit, event)
                if vouched is not None and event.signer not in vouched:
                    note = Finding(
                        f"{note.cause}, but only NATS vouches for the key {event.signer}"
                    )
                yield commit.conversation, note


async def signer_fault(log: Log, seal: Seal, trusted: set[str] | None) -> str | None:
    """Why a seal is not one that a `trusted` key made, or by default this ledger."""
    roster = await log.signers.refresh()
    if seal.public_key not in roster.retired:
        return seal.fault(roster.keys if trusted is None else trusted)
    if fault := seal.fault(trusted):
        return fault
    admin = log.address(admin_record())
    async for commit in readable_commits(log, admin):
        details = (event.details for event in commit.events if isinstance(event, AdminEvent))
        is_recorded = any(each.get("signature") == seal.signature for each in details)
        if is_recorded and roster.admits(seal.public_key, admin.stream, commit.position.seq):
            return None
    return "was signed by a retired key, and the ledger has no record of making it"


async def changes_since(
    log: Log, seal: Seal, vouched: set[str]
) -> AsyncIterator[tuple[str, str | None, Finding]]:
    """The key of each conversation that is erased or lacks its sealed commit, and any id."""
    missing: dict[str, Address | None] = dict.fromkeys(seal.heads)
    ended: dict[str, Address] = {}
    async for address, records in _scan_conversations(log):
        key, last = address.key, records[-1]
        if key in seal.heads and last.is_tombstone and last.digest != seal.heads[key].digest:
            ended[key] = address  # Whether or not the commits before it have gone yet.
        if key in missing:
            missing[key] = address
            if any(record.digest == seal.heads[key].digest for record in records):
                del missing[key]
    for key, home in (missing | ended).items():
        name, change = await _explain(log, home, seal, vouched) if home else (None, VANISHED)
        yield key, name, change


def change_at_end(seal: Seal, key: str, last: Commit) -> Finding | None:
    """What a conversation's last commit tells of a sealed commit that was not found before it."""
    sealed = seal.heads[key]
    if isinstance(tombstone := last.events[0], ConversationErased):
        if tombstone.signer is None and seal.format != "chatledger-seal/1":
            return Finding("has a forged tombstone: it came after the seal, and is not signed")
        reason = tombstone.reason
        erased = f"erased at {last.time:%Y-%m-%dT%H:%M:%S%z} by {last.actor} ({reason})"
        # A restore has only the key of what was erased, so its tombstone starts from nothing.
        if last.start_version > sealed.first_version or reason == "restored":
            return Finding(f"was {erased}", lawful=True)
        return Finding(f"was shortened or damaged after the seal, and then {erased}")
    if last.position.version < sealed.first_version:
        return Finding(
            f"has been shortened since the seal: it ends at version {last.position.version}, "
            f"and had reached {sealed.first_version}"
        )
    return None


async def _scan_conversations(
    log: Log, on_progress: OnProgress | None = None
) -> AsyncGenerator[tuple[Address, list[Record]]]:
    """The log as it is now, a page at a time: each conversation in it, and its records there."""
    ends = [await log.end(partition) for partition in log.partitions]
    for partition, end in enumerate(ends):
        whole = partition_address(partition)
        async for page in log.scan(whole, 0, end, skipped=[]):  # `verify` reports the gaps.
            subjects: dict[str, list[Record]] = {}
            for record in page:
                subjects.setdefault(record.subject, []).append(record)
            for subject, records in subjects.items():
                if subject.count(".") == 3 and is_key_in(partition, len(ends), records[0].key):
                    yield whole._replace(subject=subject), records
            if on_progress:
                on_progress(sum(ends[:partition]) + page[-1].seq, sum(ends))


async def _explain(
    log: Log, address: Address, seal: Seal, vouched: set[str]
) -> tuple[str | None, Finding]:
    sealed = seal.heads[address.key]
    name, version = None, sealed.first_version
    if (head := await log.head(address)) is None:
        return name, VANISHED
    try:
        last = await log.open(head)
        name = None if last.is_tombstone else last.conversation
        if change := change_at_end(seal, address.key, last):
            if last.signer is not None and last.signer not in vouched:
                return name, Finding(
                    f"{change.cause}, but only NATS vouches for the key {last.signer}. If it is "
                    "one of your machines', give it with the seal's as --public-key"
                )
            return name, change
        found = [each async for each in log.read_versions(address, version, version)]
    except Damaged as damage:
        return name, Finding(f"has lost its sealed commit, and another {damage.cause}")
    is_kept = any(commit.position.digest == sealed.digest for commit in found)
    is_restated = any([record.is_redaction async for record in log.records(address)])
    return name, (_RESTATED if is_restated else _ARCHIVED) if is_kept else REWRITTEN

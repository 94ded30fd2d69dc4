"""Moving a conversation's commits to a file, and leaving a marker that names it.

A location outside the ledger's own archive is noted in the vault before a file goes there, so
erasure also finds a file that no sound marker names.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from chatledger.core import Core
from chatledger.custody.orders import being_redacted
from chatledger.custody.targets import resolve
from chatledger.domain.attachments import hash_of
from chatledger.domain.commands.custody import MarkArchived
from chatledger.domain.commands.writes import require_idle
from chatledger.domain.events import ConversationArchived
from chatledger.domain.ids import ConversationId
from chatledger.domain.values import Json
from chatledger.errors import ArchiveUnavailable, Conflict, InvalidInput
from chatledger.log.address import Address, subject_address
from chatledger.log.archive import Found
from chatledger.log.attachments import AttachmentStore
from chatledger.log.blobs import shred_with_blobs
from chatledger.log.commit import START, Damaged, Record
from chatledger.log.vault import Vault
from chatledger.support.tasks import until_all_end
from chatledger.views.history.monitoring import idle_conversations
from chatledger.views.runner.rebuild import OnProgress

ARCHIVE_LOCATIONS = "places"
_PURGES = "purge"
"""Notes of purges that release 0.2.0 did not finish. NATS keeps the purged text in its files until
the conversations that the note has `held_back` are deleted too."""


@dataclass(frozen=True, slots=True)
class _Archived:
    """The records of a conversation that a file holds, and the log still does."""

    seqs: Sequence[int] = ()
    attachments: Sequence[str] = ()


async def archive(
    core: Core,
    conversation: str | None,
    idle_days: float,
    project: str | None,
    to: str | None,
    actor: str,
    on_progress: OnProgress | None,
) -> Json:
    """Move one conversation, or else all that are idle. Returns the counts."""
    settings = core.settings
    if to is None and settings.nats_url is not None and settings.archive_url is None:
        # Other processes have other data dirs, so name this one.
        to = core.log.segments.home
    location = to and core.log.segments.location(to)
    log, filed = core.log, dict[Address, _Archived]()
    if conversation is not None:
        for each in (await resolve(core, conversation, None))[1]:
            filed[log.address(each)] = await _write_archive(core, each, actor, location)
    else:
        if isinstance(idle_days, bool) or not 0 <= idle_days <= 36_500:
            raise InvalidInput(f"idle_days must be from 0 to 36500, not {idle_days}")
        before = datetime.now(UTC) - timedelta(days=idle_days)
        idle = await core.views.read_fresh("history", idle_conversations, before, project=project)
        for done, each in enumerate(idle, 1):
            with suppress(Conflict):  # It is in use, erased or damaged: the others still go.
                filed[log.address(each)] = await _write_archive(core, each, actor, location)
            if on_progress:
                on_progress(done, len(idle))
    moved = {address: leaving for address, leaving in filed.items() if leaving.seqs}
    await until_all_end(*(_clear(core, partition, moved) for partition in log.partitions))
    return {"conversations": len(moved), "commits": sum(len(x.seqs) for x in moved.values())}


async def find_archives(core: Core, address: Address, named: Sequence[str | None]) -> Found:
    """A conversation's files that are to be deleted, in the `named` locations and all others."""
    if named and await core.vault.get(_PURGES, str(address.partition)):
        raise ArchiveUnavailable(
            "an interrupted `archive` has left text in the log's files: run it again first"
        )
    noted = await core.vault.get(ARCHIVE_LOCATIONS, address.key)
    places = [*named, *(noted.value["places"] if noted else ())]
    return await core.log.segments.find(address.key, places)


async def _write_archive(
    core: Core, conversation: ConversationId, actor: str, location: str | None
) -> _Archived:
    """Write the file and its marker. What an interrupted move left behind leaves too."""
    log, address = core.log, core.log.address(conversation)
    state = await core.loader.state(conversation)
    if state.erased or state.version == 0:
        return _Archived()
    require_idle(state)
    if address.key in await being_redacted(core.vault):
        raise Conflict(f"{conversation} is being redacted: archive it afterwards")
    moved, fresh, attachments = await _archived_and_new(core, address)
    store = AttachmentStore(log, address)
    if fresh:
        first, through = fresh[0].parse_header().first_version, state.version
        if location:
            await _record_location(core.vault, address.key, location)
        name = await log.segments.write(address.key, [await log.stored(r) for r in fresh], location)
        unfiled = (each for each, is_filed in attachments.items() if not is_filed)
        files = {hash_of(each): await store.archive(each, first, location) for each in unfiled}
        marker = ConversationArchived(
            sha256=name,
            first=first,
            through=through,
            location=location,
            attachments=files or None,
        )
        try:
            await core.writer.execute(conversation, MarkArchived(marker), actor)
        except Conflict:  # It is in use again, or another process has archived it.
            if not await _has_marker_for(core, address, name):
                await log.segments.discard(address.key, name, location)
            raise
    return _Archived([record.seq for record in (*moved, *fresh)], list(attachments))


async def _archived_and_new(
    core: Core, address: Address
) -> tuple[list[Record], list[Record], dict[str, bool]]:
    """The records that a file holds already, and those after the last marker, all checked.

    Then each attachment, and whether a file holds that.
    """
    log, position = core.log, START
    moved: list[Record] = []
    fresh: list[Record] = []
    named: list[str] = []
    filed: set[str] = set()
    async for record in log.records(address):
        async for commit in log.expand_archive(record, position):
            position = commit.position
            named += commit.attachments
        filed.update((commit.archive and commit.archive.attachments) or ())
        if (marker := commit.archive) is None:
            fresh.append(record)
        elif fresh:
            # Check the file, which is about to be the only copy.
            await log.segments.read_file(record, marker)
            moved, fresh = moved + fresh, []
    return moved, fresh, {each: hash_of(each) in filed for each in named}


async def _has_marker_for(core: Core, address: Address, name: str) -> bool:
    async for record in core.log.records(address):
        with suppress(Damaged):
            marker = (await core.log.open(record)).archive
            if marker is not None and marker.sha256 == name:
                return True
    return False


async def _clear(core: Core, partition: int, moved: dict[Address, _Archived]) -> None:
    """Take one partition's share of the filed records out of the log."""
    ours = {address: each for address, each in moved.items() if address.partition == partition}
    if ours:  # A consumer must not find a commit whose blob has gone.
        end = max(each.seqs[-1] for each in ours.values())
        for view in await core.store.in_use():
            await core.catch_up.reach(view, partition, end)

    if note := await core.vault.get(_PURGES, str(partition)):
        for address in filter(None, map(subject_address, note.value["held_back"])):
            await _shred(core, address)
        await core.vault.delete(_PURGES, str(partition))
    for address, each in ours.items():
        await _shred(core, address)
        with suppress(Damaged):  # As in `_shred`.
            for reference in each.attachments:
                await AttachmentStore(core.log, address).shred_archived(reference)


async def _shred(core: Core, address: Address) -> None:
    """Newest first, so that whatever is missing is always just before its marker."""
    with suppress(Damaged):  # It is being erased, or the log's copy is the better one.
        moved, *_ = await _archived_and_new(core, address)
        await shred_with_blobs(core.log.connection, address.stream, reversed(moved))


async def _record_location(vault: Vault, key: str, location: str) -> None:
    """Remember that a file of the conversation with this key may lie at `location`."""
    while True:
        value, revision = await vault.get(ARCHIVE_LOCATIONS, key) or ({"places": []}, 0)
        if location in value["places"]:
            return
        await vault.put(ARCHIVE_LOCATIONS, key, {"places": [*value["places"], location]}, revision)

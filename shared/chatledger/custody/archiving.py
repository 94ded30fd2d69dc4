"""Moving a conversation's commits to a file, and leaving a marker that names it.

A location outside the ledger's own archive is noted in the vault before a file goes there, so
erasure also finds a file that no sound marker names.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from chatledger.custody.redaction_records import being_redacted
from chatledger.custody.targets import TargetResolver
from chatledger.domain.attachments import hash_of
from chatledger.domain.commands.custody import MarkArchived
from chatledger.domain.commands.writes import require_idle
from chatledger.domain.events import ConversationArchived
from chatledger.domain.ids import ConversationId
from chatledger.domain.values import Json
from chatledger.errors import ArchiveUnavailable, Conflict, InvalidInput
from chatledger.log.address import Address, subject_address
from chatledger.log.attachments import AttachmentStore
from chatledger.log.blobs import shred_with_blobs
from chatledger.log.commit import START, Damaged, Record
from chatledger.log.log import Log
from chatledger.log.vault import Vault
from chatledger.settings import Settings
from chatledger.store.loader import Loader
from chatledger.store.writer import Writer
from chatledger.support.tasks import until_all_end
from chatledger.views.history.monitoring import idle_conversations
from chatledger.views.reader import ViewReader
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.rebuild import OnProgress
from chatledger.views.runner.store import ViewStore

ARCHIVE_LOCATIONS = "places"
_PURGES = "purge"
"""Notes of purges that release 0.2.0 did not finish. NATS keeps the purged text in its files until
the conversations that the note has `held_back` are deleted too."""


@dataclass(frozen=True, slots=True)
class _Archived:
    """The records of a conversation that a file holds, and the log still does."""

    seqs: Sequence[int] = ()
    attachments: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Archiver:
    """Moves conversations out of the log, once their files are safely written."""

    _log: Log
    _vault: Vault
    _loader: Loader
    _writer: Writer
    _store: ViewStore
    _catch_up: ViewCatchUp
    _views: ViewReader
    _targets: TargetResolver
    _settings: Settings

    async def archive(
        self,
        conversation: str | None,
        idle_days: float,
        project: str | None,
        to: str | None,
        actor: str,
        on_progress: OnProgress | None,
    ) -> Json:
        """Move one conversation, or else all that are idle. Returns the counts."""
        settings = self._settings
        if to is None and settings.nats_url is not None and settings.archive_url is None:
            # Other processes have other data dirs, so name this one.
            to = self._log.segments.home
        location = to and self._log.segments.location(to)
        log, filed = self._log, dict[Address, _Archived]()
        if conversation is not None:
            _, [chosen] = await self._targets.resolve(conversation, None)
            filed[log.address(chosen)] = await self._write_archive(chosen, actor, location)
        else:
            if isinstance(idle_days, bool) or not 0 <= idle_days <= 36_500:
                raise InvalidInput(f"idle_days must be from 0 to 36500, not {idle_days}")
            before = datetime.now(UTC) - timedelta(days=idle_days)
            idle = await self._views.read_fresh(
                "history", idle_conversations, before, project=project
            )
            for done, each in enumerate(idle, 1):
                with suppress(Conflict):  # It is in use, erased or damaged: the others still go.
                    filed[log.address(each)] = await self._write_archive(each, actor, location)
                if on_progress:
                    on_progress(done, len(idle))
        moved = {address: leaving for address, leaving in filed.items() if leaving.seqs}
        await until_all_end(*(self._clear(partition, moved) for partition in log.partitions))
        return {"conversations": len(moved), "commits": sum(len(x.seqs) for x in moved.values())}

    async def _write_archive(
        self, conversation: ConversationId, actor: str, location: str | None
    ) -> _Archived:
        """Write the file and its marker. What an interrupted move left behind leaves too."""
        log, address = self._log, self._log.address(conversation)
        state = await self._loader.state(conversation)
        if state.erased or state.version == 0:
            return _Archived()
        require_idle(state)
        if address.key in await being_redacted(self._vault):
            raise Conflict(f"{conversation} is being redacted: archive it afterwards")
        moved, fresh, attachments = await self._archived_and_new(address)
        store = AttachmentStore(log, address)
        if fresh:
            first, through = fresh[0].parse_header().first_version, state.version
            if location:
                await record_archive_location(self._vault, address.key, location)
            name = await log.segments.write(
                address.key, [await log.stored(r) for r in fresh], location
            )
            unfiled = (each for each, is_filed in attachments.items() if not is_filed)
            files = {hash_of(each): await store.archive(each, location) for each in unfiled}
            marker = ConversationArchived(
                sha256=name,
                first=first,
                through=through,
                location=location,
                attachments=files or None,
            )
            try:
                await self._writer.execute(conversation, MarkArchived(marker), actor)
            except Conflict:  # It is in use again, or another process has archived it.
                if not await self._has_marker_for(address, name):
                    await log.segments.discard(address.key, name, location)
                raise
        return _Archived([record.seq for record in (*moved, *fresh)], list(attachments))

    async def _archived_and_new(
        self, address: Address
    ) -> tuple[list[Record], list[Record], dict[str, bool]]:
        """The records that a file holds already, and those after the last marker, all checked.

        Then each attachment, and whether a file holds that.
        """
        log, position = self._log, START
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

    async def _has_marker_for(self, address: Address, name: str) -> bool:
        async for record in self._log.records(address):
            with suppress(Damaged):
                marker = (await self._log.open(record)).archive
                if marker is not None and marker.sha256 == name:
                    return True
        return False

    async def _clear(self, partition: int, moved: dict[Address, _Archived]) -> None:
        """Take one partition's share of the filed records out of the log."""
        ours = {address: each for address, each in moved.items() if address.partition == partition}
        if ours:  # A consumer must not find a commit whose blob has gone.
            end = max(each.seqs[-1] for each in ours.values())
            for view in await self._store.in_use():
                await self._catch_up.reach(view, partition, end)

        if note := await self._vault.get(_PURGES, str(partition)):
            for address in filter(None, map(subject_address, note.value["held_back"])):
                await self._shred(address)
            await self._vault.delete(_PURGES, str(partition))
        for address, each in ours.items():
            await self._shred(address)
            with suppress(Damaged):  # As in `_shred`.
                for reference in each.attachments:
                    await AttachmentStore(self._log, address).shred_archived(reference)

    async def _shred(self, address: Address) -> None:
        """Newest first, so that whatever is missing is always just before its marker."""
        with suppress(Damaged):  # It is being erased, or the log's copy is the better one.
            moved, *_ = await self._archived_and_new(address)
            await shred_with_blobs(self._log.connection, address.stream, reversed(moved))


async def require_no_interrupted_purge(vault: Vault, partition: int) -> None:
    """Raise `ArchiveUnavailable` if the partition's files hold purged text, out of reach."""
    if await vault.get(_PURGES, str(partition)):
        raise ArchiveUnavailable(
            "an interrupted `archive` has left text in the log's files: run it again first"
        )


async def record_archive_location(vault: Vault, key: str, location: str) -> None:
    """Remember that a file of the conversation with this key may lie at `location`."""
    while True:
        value, revision = await vault.get(ARCHIVE_LOCATIONS, key) or ({"places": []}, 0)
        if location in value["places"]:
            return
        await vault.put(ARCHIVE_LOCATIONS, key, {"places": [*value["places"], location]}, revision)


async def archive_locations(vault: Vault, key: str) -> list[str]:
    """Every location that was noted."""
    item = await vault.get(ARCHIVE_LOCATIONS, key)
    return list(item.value["places"]) if item else []


async def forget_archive_locations(vault: Vault, key: str) -> None:
    """Drop the note, once the files are gone."""
    await vault.delete(ARCHIVE_LOCATIONS, key)

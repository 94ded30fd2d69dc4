"""Filling an empty ledger from a backup.

No ledger can be opened on a log that is being restored. So `restore` is an entry point, like
`connect`, and opens the wiring itself.

A list's redactions are made again from where the text stood, since it holds no text. Its holds and
longer retention periods are in force before retention can run. A shorter period is not repeated.
"""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from chatledger.custody.archiving import ARCHIVE_LOCATIONS
from chatledger.custody.backup import BackupReader, is_secret, reading_backup
from chatledger.custody.orders import ErasedConversation
from chatledger.custody.restore_list import (
    FILE_NAME,
    AccountRemoved,
    KeyRevoked,
    PasswordChanged,
    ProjectReleased,
    RestoreListEntry,
    RetentionSet,
    RulesErased,
    UsageKept,
    add_to_list,
    password_stamp,
    read_lists,
)
from chatledger.domain.events import ConversationErased, DailyUsage
from chatledger.domain.ids import check_name, project_record
from chatledger.domain.projects import ExtendRetention
from chatledger.domain.values import Json, decode, encode
from chatledger.errors import InvalidInput, Misconfigured
from chatledger.log.address import is_key_in, partition_of
from chatledger.log.commit import Record
from chatledger.log.encryption import KEYS, MASTERS, unlock
from chatledger.log.log import Log
from chatledger.log.restore import BackupRecord, begin_restore, end_restore, publish_all
from chatledger.log.signers import KEY_FILE, ROSTER, take_key
from chatledger.log.vault import item_subject
from chatledger.settings import Settings, load_settings
from chatledger.store.rules import RULES, RuleKeys, SealedRules
from chatledger.support.tasks import until_all_end
from chatledger.views.runner.rebuild import OnProgress
from chatledger.wiring import open_connection, open_parts

_MOST_PARTITIONS = 256


@dataclass(frozen=True, slots=True)
class RestoreResult:
    """How many commits were written, and how many conversations are only tombstones."""

    commits: int
    erased: int
    holds: int
    """How many holds were placed or released again."""
    revoked: int
    """How many API keys and accounts were left out."""
    locked: list[str]
    """The accounts that need a new password, since the one in the backup had been replaced."""
    ends: list[int]
    """The last sequence of each partition that came from the backup."""
    listed_until: datetime | None
    """The lists were complete up to this time, if one is from the backup's ledger and says so."""
    new_public_key: str | None
    """The key that signs from now on, if the backup's ledger did not have it."""


async def restore(
    file: str | Path,
    *,
    erasures: Sequence[str | Path],
    settings: Settings | None = None,
    partitions: int | None = None,
    signing_key_file: str | Path | None = None,
    forget_redactions: bool = False,
    actor: str = "library",
    on_progress: OnProgress | None = None,
) -> RestoreResult:
    """Restore a backup, and repeat the erasures, holds and revocations in these lists or receipts.

    Nothing is written until all is checked. If it is interrupted, run it again.
    `partitions` may be a multiple of the backup's number. `signing_key_file` is the old ledger's
    `signing.key`, which is copied into the new data dir. Without that key, standing redactions
    would be lost, so it refuses unless `forget_redactions` is set.
    """
    settings, actor = settings or load_settings(), check_name(actor, "actor", allow="/")
    entries, complete = read_lists(*map(Path, erasures))
    async with AsyncExitStack() as stack:
        backup = await asyncio.to_thread(stack.enter_context, reading_backup(Path(file)))
        partitions = require_multiple(partitions, backup.manifest.partitions)
        entries.update(backup.manifest.erased)
        if not erasures:
            _require_no_ignored_list(Path(file), settings, entries, backup.manifest.time)
        listed = {each for each in entries if isinstance(each, ErasedConversation)}
        vault = _vault_items(backup, listed)
        revoked, locked = _repeat_revocations(vault, entries)
        masters = vault.get(item_subject(*MASTERS))
        await unlock(settings, decode(masters.body) if masters else None)
        roster = vault.get(item_subject(*ROSTER))
        had_key = (key_file := settings.data_dir.expanduser() / KEY_FILE).exists()
        new_key = take_key(settings, roster.body if roster else b"", signing_key_file)
        try:
            keys = RuleKeys(settings, *(Path(each).parent for each in erasures))
            rules = keys.resealed(_take_rules(vault, entries), forget=forget_redactions)
        except Misconfigured:
            if not had_key:  # So that the next try can give the old one.
                key_file.unlink(missing_ok=True)
            raise
        listed_until = complete.get(decode(roster.body)["epoch"]) if roster else None

        settings = settings.model_copy(update={"partitions": partitions})
        connection = await open_connection(settings, stack)
        log = Log(connection, settings, await begin_restore(connection, settings))
        await publish_all(connection, list(vault.values()))
        commits = await _fill(log, backup, {each.key for each in listed}, on_progress)
        ends = [await log.end(partition) for partition in log.partitions]
        await log.signers.restart(log.layout)
        usage = {each.key: each.totals() for each in entries if isinstance(each, UsageKept)}
        for each in sorted(listed):
            await _append_tombstone(log, each, usage.get(each.key), actor)
        parts = await stack.enter_async_context(
            open_parts(settings, None, {}, {}, serving=False, restoring=True)
        )
        entries = {each for each in entries if not isinstance(each, SealedRules)}
        await add_to_list(parts, *entries, *rules)  # The next restore will need them too.
        await parts.rules.put(rules)
        await parts.redactor.repeat(entries)
        holds = await parts.holds.repeat(entries)
        for project, days in _retention_since(entries, backup.manifest.time).items():
            await parts.writer.execute(project_record(project), ExtendRetention(days), actor)
        await end_restore(connection)  # Only now may retention run.

        details = {"commits": commits, "erased": len(listed), "holds": holds, "revoked": revoked}
        made = backup.manifest.time.isoformat()
        await parts.record_act(actor, "ledger.restored", details | {"backup_time": made})
    return RestoreResult(
        **details, locked=locked, ends=ends, listed_until=listed_until, new_public_key=new_key
    )


def require_multiple(wanted: int | None, partitions: int) -> int:
    """A new partition then comes from one old one, and so keeps the order that feeds rely on."""
    if wanted is not None and wanted not in range(partitions, _MOST_PARTITIONS + 1, partitions):
        raise InvalidInput(
            f"the number of partitions must be a multiple of {partitions}, which the ledger has "
            f"now, up to {_MOST_PARTITIONS}"
        )
    return wanted or partitions


def _require_no_ignored_list(
    file: Path, settings: Settings, known: Collection[RestoreListEntry], made: datetime
) -> None:
    """Look where this machine's ledger would keep one, and beside the backup."""
    data_dirs = settings.data_dir, load_settings().data_dir, Path(".chatledger")
    folders = (*data_dirs, file.parent, Path())
    for path in (settings.erasure_list, *(each.expanduser() / FILE_NAME for each in folders)):
        unknown = read_lists(path)[0].difference(known) if path and path.is_file() else ()
        others = (each for each in unknown if not isinstance(each, UsageKept | RetentionSet))
        if any(others) or _retention_since(unknown, made):
            raise InvalidInput(
                f"{path} lists erasures, holds or revocations that this restore could undo: "
                f"give `--erasures {path}`. If it is another ledger's, give this ledger's own "
                "list, or an empty file"
            )


def _retention_since(
    entries: Collection[RestoreListEntry], made: datetime
) -> dict[str, float | None]:
    """The latest period of each project whose retention has changed since a backup was `made`."""
    changes = (each for each in entries if isinstance(each, RetentionSet) and each.time >= made)
    return {each.project: each.days for each in sorted(changes, key=lambda each: each.time)}


def _vault_items(backup: BackupReader, erased: set[ErasedConversation]) -> dict[str, BackupRecord]:
    """The last copy of each item, but for those of erased conversations."""
    gone = {item_subject(kind, each.key) for each in erased for kind in (KEYS, ARCHIVE_LOCATIONS)}
    copies = (copy for page in backup.pages("vault") for copy in page)
    return {
        copy.subject: copy
        for copy in copies
        if not (copy.subject in gone or is_secret(copy.subject))
    }


def _repeat_revocations(
    vault: dict[str, BackupRecord], entries: Collection[RestoreListEntry]
) -> tuple[int, list[str]]:
    """Change the items in place. Returns how many went, and the accounts left with no password."""
    accounts, before, locked = _items(vault, "account"), len(vault), []
    released = {each.name for each in entries if isinstance(each, ProjectReleased)}
    removed: set[str] = set()
    for subject, account in accounts.items():
        if AccountRemoved(account.get("id", "")) in entries:
            removed.add(account["name"])
            released.update(account["projects"])
            del vault[subject]
            continue
        changes: Json = {}
        if "password" in account and PasswordChanged(password_stamp(account)) in entries:
            changes["password"] = ""
        if released.intersection(account.get("projects", ())):
            changes["projects"] = [each for each in account["projects"] if each not in released]
        if (account | changes).get("password") == "":
            locked.append(account["name"])
        vault[subject] = replace(vault[subject], body=encode(account | changes))
    for subject, key in _items(vault, "apikey").items():
        if KeyRevoked(key["id"]) in entries or key["account"] in removed:
            del vault[subject]
    for subject in vault.keys() & {item_subject("owner", project) for project in released}:
        vault[subject] = replace(vault[subject], body=encode({}))  # It is the operator's now.
    return before - len(vault), sorted(locked)


def _take_rules(
    vault: dict[str, BackupRecord], entries: Collection[RestoreListEntry]
) -> list[SealedRules]:
    """Every copy of the standing redactions that are not erased. They leave `vault`."""
    backed_up = _items(vault, RULES)
    for subject in backed_up:
        del vault[subject]
    copies = [*entries, *(msgspec.convert(each, SealedRules) for each in backed_up.values())]
    erased = {each.key for each in entries if isinstance(each, ErasedConversation)}
    rules = (each for each in copies if isinstance(each, SealedRules))
    return [
        r for r in rules if r.scope.conversation not in erased and RulesErased(r.id) not in entries
    ]


def _items(vault: dict[str, BackupRecord], kind: str) -> dict[str, Json]:
    ours = (copy for subject, copy in vault.items() if subject.startswith(f"chatvault.{kind}."))
    return {copy.subject: decode(copy.body) for copy in ours}


async def _fill(
    log: Log, backup: BackupReader, erased: set[str], on_progress: OnProgress | None
) -> int:
    for key, data in backup.archives():
        if key not in erased:
            await log.segments.write_file(key, data)
    for page in backup.pages("blobs"):
        await publish_all(log.connection, [copy for copy in page if copy.key not in erased])
    read = 0

    async def fill_partition(partition: int) -> int:
        nonlocal read
        written = 0
        for page in backup.pages(f"log/{partition}"):
            kept = [copy for copy in page if copy.key not in erased or _is_tombstone(copy)]
            streams: dict[int, list[BackupRecord]] = {}
            for copy in kept:  # A stray message stays where it is.
                is_home = is_key_in(partition, backup.manifest.partitions, copy.key)
                home = partition_of(copy.key, log.layout.partitions) if is_home else partition
                subject = f"chat.{home}.{copy.subject.split('.', 2)[2]}"
                streams.setdefault(home, []).append(replace(copy, subject=subject))
            for copies in streams.values():
                await publish_all(log.connection, copies)
            read, written = read + len(page), written + len(kept)
            if on_progress:
                on_progress(read, backup.manifest.commits)
        return written

    return sum(await until_all_end(*map(fill_partition, range(backup.manifest.partitions))))


def _is_tombstone(copy: BackupRecord) -> bool:
    return Record(copy.subject, 0, copy.header, copy.body).is_tombstone


async def _append_tombstone(
    log: Log, erased: ErasedConversation, usage: list[DailyUsage] | None, actor: str
) -> None:
    """The guard refuses a second tombstone where the backup had one."""
    address = log.address_by_key(erased.project, erased.key)
    await log.append_tombstone(
        address, None, ConversationErased(reason="restored", usage=usage), actor
    )
    # An attempt with a shorter list may have left files.
    await log.segments.delete(erased.key, await log.segments.find(erased.key, []))

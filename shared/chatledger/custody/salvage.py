"""Accepting a loss: save what the views and the log still hold, then go on from what is sound."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlalchemy import Connection, select

from chatledger.core import Core
from chatledger.custody.holds import HoldRegister
from chatledger.domain.attachments import references
from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.holds import Hold
from chatledger.domain.ids import RESERVED_PROJECTS, ConversationId, holds_record, key_of
from chatledger.domain.messages import described
from chatledger.domain.tree import branch_ranges
from chatledger.domain.values import Json, encode
from chatledger.errors import InvalidInput, Misconfigured
from chatledger.log.address import Address, subject_address
from chatledger.log.attachments import check_attachments, with_attachments
from chatledger.log.blobs import shred_with_blobs
from chatledger.log.commit import START, Damaged, Record
from chatledger.log.damage import accept_stream_loss
from chatledger.log.log import Log
from chatledger.log.notices import announce_erasure
from chatledger.log.restore import publish_all
from chatledger.log.secure_delete import shred_paced
from chatledger.support.files import atomic_write
from chatledger.views.memory import read_snapshot
from chatledger.views.runner.erase import delete_rows
from chatledger.views.runner.loss import Damage
from chatledger.views.runner.rebuild import OnProgress, rebuild
from chatledger.views.sql import generations
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import message_value
from chatledger.views.sql.tables import conversations, messages, quarantine
from chatledger.views.view import AnyView

REMAINS = "remains.jsonl"
_ANY_EPOCH = ""
_ENDING_LOST = {"message": "the log lost the end of this turn"}

Tables = dict[str, list[Row]]


@dataclass(frozen=True, slots=True)
class SavedFile:
    """One user's conversations in one project, as `chatledger import` reads them."""

    path: Path
    project: str
    user: str


@dataclass(frozen=True, slots=True)
class AcceptedLoss:
    """What was lost, and what was saved of it. With no `problems`, nothing was done."""

    problems: list[str] = field(default_factory=list)
    files: list[SavedFile] = field(default_factory=list)
    messages: int = 0
    shortened: int = 0
    """Messages too large for the views, of which only the start of the text was saved."""


async def accept_loss(
    core: Core, register: HoldRegister, folder: Path, actor: str, on_progress: OnProgress | None
) -> AcceptedLoss:
    """Nothing is removed until all is saved."""
    log, store = core.log, core.store
    if await asyncio.to_thread(folder.exists):
        raise InvalidInput(f"{folder} exists: name a new folder, so that nothing is replaced")
    if orphans := await store.orphans():
        return await _accept_lost_log(core, register, orphans, folder, actor, on_progress)
    damage = await store.losses.survey(depth="everything")
    if not (problems := [f"{name}: {cause}" for name, cause in damage.problems()]):
        return AcceptedLoss()
    addresses = [*filter(None, map(subject_address, sorted({*damage.lost, *damage.broken})))]
    stranded = {address: await _stranded(log, address) for address in addresses}
    holds = await store.database.read(_held, log.layout.epoch)
    saved = await _save(core, folder, stranded, log.layout.epoch)

    for stream in store.losses.streams:
        await accept_stream_loss(log.connection, stream, damage.unreadable)
    for address, records in stranded.items():
        await _cut_back(log, address, records)
    await store.database.write(_forget, core, [each.key for each in addresses])
    for address in addresses:
        await core.loader.erase(address.key)
        await announce_erasure(log.connection, address.key)
    for name in filter(None, (row["conversation"] for row in damage.lost.values())):
        await _end_reopened_turns(core, ConversationId.parse(name), actor)
    await core.record_act(
        actor, "ledger.loss_accepted", _details(damage, addresses, saved.messages)
    )
    await rebuild(store, await store.in_use(), on_progress)
    # Put back the holds that were lost, or retention would be free to erase.
    if holds and log.address(holds_record()) in stranded:
        await register.register(holds, actor)
    return AcceptedLoss(problems, saved.files, saved.messages, saved.shortened)


async def _accept_lost_log(
    core: Core,
    register: HoldRegister,
    names: Sequence[str],
    folder: Path,
    actor: str,
    on_progress: OnProgress | None,
) -> AcceptedLoss:
    """A new log has taken the place of one that is gone, so save all that the views hold."""
    store = core.store
    history = await store.database.read(generations.pointer, "history")
    if history and len(history.epoch) > len(core.log.layout.epoch):  # It names a key too.
        raise Misconfigured(
            "the views are encrypted, and their key went with the log: restore a backup, or "
            "start afresh with an empty data dir and database"
        )
    addresses = [core.log.address(ConversationId.parse(name)) for name in names]
    holds = await store.database.read(_held, _ANY_EPOCH)
    saved = await _save(core, folder, {address: [] for address in addresses}, _ANY_EPOCH)
    await store.discard_orphans()
    await store.database.write(core.erase_vectors, [each.key for each in addresses])
    details = _details(Damage(replaced=store.losses.streams), addresses, saved.messages)
    await core.record_act(actor, "ledger.loss_accepted", details)
    if holds:
        await register.register(holds, actor)
    await rebuild(store, await store.in_use(), on_progress)
    return replace(saved, problems=[f"{name}: its log vanished" for name in names])


async def _end_reopened_turns(core: Core, conversation: ConversationId, actor: str) -> None:
    """A turn whose ending was lost is open again, and would keep the saved messages out."""
    for turn in (await core.loader.state(conversation)).open_turns:
        end = EndTurn(turn.id, "failed", "interrupted", _ENDING_LOST, owner=turn.owner)
        await core.writer.execute(conversation, end, actor)


async def _save(
    core: Core, folder: Path, stranded: dict[Address, list[Record]], epoch: str
) -> AcceptedLoss:
    log, store = core.log, core.store
    try:
        await asyncio.to_thread(folder.mkdir, 0o700)
    except OSError as error:
        raise InvalidInput(f"cannot make the folder {folder}: {error.strerror}") from None
    owned: defaultdict[SavedFile, list[str]] = defaultdict(list)

    async def tables_of(key: str) -> Tables:
        return await store.database.read(_tables, store.named(None), epoch, key)

    with atomic_write(folder / REMAINS) as file:
        for address, records in stranded.items():
            tables = await tables_of(address.key)
            commits = [await _readable(log, record) for record in records]
            line = {"subject": address.subject, "views": tables, "commits": commits}
            await asyncio.to_thread(file.write, encode(line) + b"\n")
            if (name := _name(tables)) and name.project not in RESERVED_PROJECTS:
                path = folder / f"{name.project}.{key_of(name.user)}.jsonl"
                owned[SavedFile(path, name.project, name.user)].append(address.key)
    count = shortened = 0
    for saved, keys in owned.items():
        with atomic_write(saved.path) as file:
            for key in keys:
                tables = await tables_of(key)
                rows = {row["id"]: row for row in tables.get(messages.name, ())}
                count += len(rows)
                shortened += sum(row["body"] is None for row in rows.values())
                address = log.address_by_key(saved.project, key)
                for branch in _branches(tables, rows):
                    said = branch["messages"]
                    branch["messages"] = [await _whole(log, address, each) for each in said]
                    await asyncio.to_thread(file.write, encode(branch) + b"\n")
    return AcceptedLoss([], [*owned], count, shortened)


def _forget(sql: Connection, core: Core, keys: Sequence[str]) -> None:
    for key in keys:
        for view in core.store.named(None):
            delete_rows(sql, view, [key])
        core.erase_vectors(sql, [key])
        sql.execute(quarantine.delete().where(quarantine.c.conversation_key == key))


async def _stranded(log: Log, address: Address) -> list[Record]:
    """The conversation's records that its chain no longer reaches."""
    position, stranded = START, []
    async for page in log.scan(address, 0, await log.length(address.partition), skipped=[]):
        for record in page:
            try:
                commits = [each async for each in log.expand_archive(record, position)]
                for commit in commits:
                    await check_attachments(log, commit)
                position = commits[-1].position
            except Damaged:
                stranded.append(record)
    return stranded


async def _cut_back(log: Log, address: Address, stranded: Sequence[Record]) -> None:
    connection, stream = log.connection, address.stream
    await shred_with_blobs(connection, stream, reversed(stranded))
    if await log.head(address) is None:
        # The server looks for the head in a block that it cannot read. Copies give it a new one.
        async for page in log.scan(address, 0, await log.length(address.partition), skipped=[]):
            await publish_all(connection, page)
            sealed = {record.seq for record in page if record.is_sealed}
            await shred_paced(connection, stream, [record.seq for record in page], sealed=sealed)


async def _readable(log: Log, record: Record) -> Json:
    try:
        events = (await log.open(record)).recorded()
        return {"seq": record.seq, "events": [each.model_dump(mode="json") for each in events]}
    except Damaged:
        return {"seq": record.seq, "header": record.header, "body": record.body}


def _tables(sql: Connection, views: Sequence[AnyView], epoch: str, key: str) -> Tables:
    """Every row that the served views have of a conversation."""
    served, found = generations.served_from(sql, epoch), {}
    for view in views:
        for table in view.tables if view.name in served else ():
            ours = (table.c.generation == served[view.name]) & (table.c.conversation_key == key)
            if rows := [row._asdict() for row in sql.execute(select(table).where(ours))]:
                found[table.name] = rows
    return found


def _name(tables: Tables) -> ConversationId | None:
    names = (rows[0]["conversation"] for rows in tables.values() if "conversation" in rows[0])
    return next(map(ConversationId.parse, names), None)


def _branches(tables: Tables, rows: dict[int, Row]) -> Iterator[Json]:
    """A record for each branch. Records of one id merge, and the last is the active branch."""
    summary, name = tables.get(conversations.name, [{}])[0], _name(tables)
    forks = {n: row["parent_id"] for n, row in sorted(rows.items()) if row["parent_id"] != n - 1}
    leaves = rows.keys() - {row["parent_id"] for row in rows.values()}
    for leaf in sorted(leaves, key=lambda number: (number == summary.get("head_id"), number)):
        ids = (n for first, last in branch_ranges(forks, leaf) for n in range(first, last + 1))
        yield {
            "id": name and name.session,
            "title": summary.get("title"),
            "messages": [_message(rows[number]) for number in ids if number in rows],
        }


def _message(row: Row) -> Json:
    return message_value(row["role"], row["text"], row["body"])


async def _whole(log: Log, address: Address, message: Json) -> Json:
    """A message with its attachments, or with their names if the log has lost those too."""
    try:
        return await with_attachments(log, address, message)
    except Damaged:
        kept = {name: value for name, value in message.items() if not references(value)}
        return {"content": described(message, "lost")} | kept


def _held(sql: Connection, epoch: str) -> list[Hold]:
    """The standing holds, as the memory view last saw the register."""
    generation = generations.served_from(sql, epoch).get("memory", 0)
    snapshot = read_snapshot(sql, generation, holds_record().key)
    return [*snapshot.state.holds.values()] if snapshot else []


def _details(damage: Damage, addresses: Sequence[Address], saved: int) -> Json:
    """It names conversations by key, since the event outlives their erasure."""
    return {
        "conversations": len(addresses),
        "keys": [address.key for address in addresses],
        "unreadable": [[each.stream, each.seq, each.last] for each in damage.unreadable],
        "vanished_streams": damage.replaced,
        "messages_saved": saved,
    }

"""Verifying: replay the log into a scratch database, and compare it with the views, row for row."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, select

from chatledger.support.files import LockFile
from chatledger.views.runner.rebuild import OnProgress, fill
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql import generations
from chatledger.views.sql.database import Database
from chatledger.views.sql.engines import sqlite_url
from chatledger.views.sql.tables import conversations, quarantine
from chatledger.views.view import AnyView

_RUNNING = "running.lock"


@dataclass(frozen=True, order=True, slots=True)
class Problem:
    """Something wrong with one conversation, which is named by its subject or key if need be."""

    conversation: str
    cause: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `verify` found."""

    conversations: int
    commits: int
    problems: list[Problem]
    notes: list[Problem] = field(default_factory=list)
    """The lawful changes: redactions, and since a seal, erasures and archives."""

    def add(self, conversation: str, cause: str, *, lawful: bool = False) -> None:
        """Take one more finding."""
        (self.notes if lawful else self.problems).append(Problem(conversation, cause))


@dataclass(slots=True)
class _RowHashes:
    """One generation of a view, reduced to a sum of row hashes for each conversation and table."""

    ends: dict[int, int]
    sums: dict[str, Counter[str]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    damage: dict[str, Problem] = field(default_factory=dict)


async def verify(store: ViewStore, scratch_dir: Path, on_progress: OnProgress | None) -> Verdict:
    """Check every chain and every row, up to where each view stands. Writers may go on."""
    log, views = store.log, await store.in_use()
    damage = await store.losses.survey(depth="attachments")
    stored = [await store.database.read(_served_row_hashes, store, view) for view in views]
    # An erasure that comes just as this ends may be removing the folder too.
    temporary = TemporaryDirectory(prefix="verify-", dir=scratch_dir, ignore_cleanup_errors=True)
    with temporary as folder, LockFile(Path(folder, _RUNNING)) as lock, lock.exclusive():
        scratch = Database(sqlite_url(Path(folder, "replay.db")), log.keyring)
        try:
            create = generations.create_generation
            targets = [(v, await scratch.write(create, v.name, log.partitions)) for v in views]
            shared = {p: min(hashes.ends[p] for hashes in stored) for p in log.partitions}
            await fill(log, scratch, targets, shared, on_progress)
            # A replay names a broken chain better, and by its conversation.
            problems = {Problem(*each) for each in replace(damage, broken={}).problems()}
            lost = {row["conversation_key"] for row in damage.lost.values()}
            met = commits = 0  # A view that has just come into use has fewer.
            for target, hashes in zip(targets, stored, strict=True):
                await fill(log, scratch, [target], hashes.ends, None)
                replayed = await scratch.read(_row_hashes, *target)
                problems.update(_compare(hashes, replayed, lost))
                met = max(met, len(replayed.names))
                commits = max(commits, sum(replayed.ends.values()))
        finally:
            await scratch.close()
    return Verdict(met, commits, sorted(problems))


def remove_stale_scratch(data_dir: Path) -> None:
    """Delete the scratch database of each `verify` that died. One that runs removes its own."""
    for file in data_dir.glob("verify-*/replay.db"):  # It is made only once the lock is held.
        with suppress(FileNotFoundError), LockFile(file.with_name(_RUNNING)) as lock:
            if not lock.is_held_elsewhere():
                shutil.rmtree(file.parent)


def known_ids(sql: Connection, keys: Iterable[str]) -> dict[str, str]:
    """The ids that any generation of the history view still has for these keys."""
    wanted, c = set(keys), conversations.c
    if not wanted:
        return {}
    query = select(c.conversation_key, c.conversation)
    if len(wanted) <= 1000:  # More could pass a database's limit on parameters.
        query = query.where(c.conversation_key.in_(wanted))
    rows = sql.execute(query.execution_options(yield_per=1000))
    return {key: conversation for key, conversation in rows if key in wanted}


def _served_row_hashes(sql: Connection, store: ViewStore, view: AnyView) -> _RowHashes:
    return _row_hashes(sql, view, store.served(sql, view.name))


def _row_hashes(sql: Connection, view: AnyView, generation: int) -> _RowHashes:
    checkpoints = generations.read_checkpoints(sql, view.name, generation)
    hashes = _RowHashes({partition: each.seq for partition, each in checkpoints.items()})
    for table in view.tables:
        sums = hashes.sums[table.name] = Counter()
        query = select(*list(table.columns)[1:]).where(table.c.generation == generation)
        for row in sql.execute(query.execution_options(yield_per=100)):
            # Python salts the hashes of text for each process, so nobody can plan a collision.
            sums[row[0]] += hash(repr(tuple(row)))
            if table is view.tables[0]:
                hashes.names[row[0]] = row.conversation
    ours = (quarantine.c.view_name == view.name) & (quarantine.c.generation == generation)
    for row in sql.execute(select(quarantine).where(ours)):
        cause = f"the commit at sequence {row.seq} {row.cause}"
        hashes.damage[row.conversation_key] = Problem(row.conversation or row.subject, cause)
    return hashes


def _compare(stored: _RowHashes, replayed: _RowHashes, lost: set[str]) -> Iterator[Problem]:
    """What the log has `lost` is reported already, and is not the fault of the views."""
    names = stored.names | replayed.names
    for key in replayed.damage.keys() - lost:
        problem = replayed.damage[key]
        yield Problem(names.get(key, problem.conversation), problem.cause)
    for key in stored.damage.keys() - replayed.damage.keys() - lost:
        name = names.get(key, stored.damage[key].conversation)
        yield Problem(name, "is quarantined, but its chain holds: run `chatledger rebuild all`")
    for table, sums in stored.sums.items():
        expected = replayed.sums[table]
        for key in (sums.keys() | expected.keys()) - replayed.damage.keys() - lost:
            if sums[key] != expected[key]:
                yield Problem(names.get(key, key), f"its rows in {table} differ from the log")

"""Bringing a file's conversations into the ledger, many at once, in bounded memory."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import ExitStack, aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory

from chatledger.api.chat import Chat
from chatledger.api.internals import parts_of
from chatledger.api.ledger import Ledger
from chatledger.domain.commands.import_ import SourceUserMismatch
from chatledger.domain.ids import ConversationId, check_project
from chatledger.errors import Conflict, InvalidInput
from chatledger.importing import BadRecord, Imported, read_file
from chatledger.support.tasks import ThreadPool, map_concurrently
from chatledger.views.runner.rebuild import OnProgress

_BATCH_BYTES = 2 * 2**20
_BATCH_RECORDS = 1000
_WRITERS = 32

Batch = list[Imported | BadRecord]


@dataclass(slots=True)
class ImportCounts:
    """What an import came to. `added` and `known` count messages, and `bad` counts records."""

    conversations: int = 0
    added: int = 0
    known: int = 0
    bad: int = 0
    left_out: Counter[str] = field(default_factory=Counter)


class Importer:
    """One import, into the conversations of one user and project."""

    def __init__(self, user: str, project: str, on_bad: Callable[[BadRecord], None]) -> None:
        # A wrong name is one error, rather than one for each record.
        check_project(ConversationId(user, project, "any").project)
        self._user = user
        self._project = project
        self._on_bad = on_bad
        self._counts = ImportCounts()

    async def run(self, ledger: Ledger, path: Path, on_progress: OnProgress) -> ImportCounts:
        """Merge every good record, and return when memory and history hold them."""
        with ExitStack() as stack:
            if (await ledger.projects.get(self._project)).retention_days is not None:
                path = await asyncio.to_thread(_readable_twice, path, stack)
                await self._require_kept(ledger, path, on_progress)
            async with aclosing(_read_in_thread(path, on_progress)) as batches:
                async for batch in batches:
                    await self._write(ledger, batch)
        await ledger.catch_up(["memory", "history"])
        return self._counts

    async def _require_kept(self, ledger: Ledger, path: Path, on_progress: OnProgress) -> None:
        """Refuse the whole file if the project's retention would erase any of it at once."""
        retention = parts_of(ledger).retention
        async with aclosing(_read_in_thread(path, on_progress)) as batches:
            async for batch in batches:
                for record in batch:
                    with suppress(InvalidInput):  # A bad record is reported when its turn comes.
                        if isinstance(record, Imported):
                            conversation = self._chat(ledger, record).conversation
                            await retention.require_importable(conversation, record.transcript)

    def _chat(self, ledger: Ledger, record: Imported) -> Chat:
        session = record.transcript.session
        return ledger.conversation(user=self._user, project=self._project, session=session)

    async def _write(self, ledger: Ledger, batch: Batch) -> None:
        sessions: defaultdict[str, list[Imported]] = defaultdict(list)
        for record in batch:
            if isinstance(record, BadRecord):
                self._refuse(record)
            else:
                sessions[record.transcript.session].append(record)

        async def write_session(records: list[Imported]) -> None:
            for record in records:
                await self._merge(ledger, record)

        await map_concurrently(write_session, sessions.values(), _WRITERS)

    async def _merge(self, ledger: Ledger, record: Imported) -> None:
        transcript, counts = record.transcript, self._counts
        try:
            try:
                added = await self._chat(ledger, record).merge(transcript)
            except SourceUserMismatch:
                apart = replace(record, transcript=transcript.of_its_user())
                added = await self._chat(ledger, apart).merge(apart.transcript)
        except (InvalidInput, Conflict) as error:
            self._refuse(BadRecord(record.where, str(error)))
            return
        counts.conversations += 1
        counts.added += added
        counts.known += len(transcript.nodes) - added
        counts.left_out += record.left_out

    def _refuse(self, record: BadRecord) -> None:
        self._counts.bad += 1
        self._on_bad(record)


def _readable_twice(path: Path, stack: ExitStack) -> Path:
    """A pipe is copied to a file that only its owner can reach, until `stack` closes."""
    if not path.is_fifo():
        return path
    copy = Path(stack.enter_context(TemporaryDirectory())) / path.name
    with path.open("rb") as source, copy.open("wb") as target:
        copyfileobj(source, target)
    return copy


async def _read_in_thread(path: Path, on_progress: OnProgress) -> AsyncGenerator[Batch]:
    """A slow disk or a huge record must not stall the connection to NATS."""
    thread, batches = ThreadPool(1, "chatledger-import"), _batches(path, on_progress)
    read = partial(next, batches, None)
    ahead = thread.submit(read)  # It is read while the batch before it waits for the log.
    try:
        while batch := await asyncio.wrap_future(ahead):
            ahead = thread.submit(read)
            yield batch
    finally:
        ahead.cancel()
        thread.submit(batches.close)
        thread.stop()


def _batches(path: Path, on_progress: OnProgress) -> Generator[Batch]:
    read = handed_over = 0

    def advance(done: int, total: int) -> None:
        nonlocal read
        read = done
        on_progress(done, total)

    batch: Batch = []
    for record in read_file(path, advance):
        batch.append(record)
        if len(batch) == _BATCH_RECORDS or read - handed_over >= _BATCH_BYTES:
            yield batch
            batch, handed_over = [], read
    yield batch

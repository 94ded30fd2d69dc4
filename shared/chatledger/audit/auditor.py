"""Verifying, sealing and exporting the whole ledger."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from chatledger.audit.bundle import ConversationFilter, write_bundle
from chatledger.audit.report import write_report
from chatledger.audit.seal import Seal, changes_since, make_seal, redactions, signer_fault
from chatledger.domain.ids import key_of, parse_conversation
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput, NotFound
from chatledger.log.address import Address
from chatledger.log.commit import Damaged
from chatledger.log.log import Log
from chatledger.log.signing import public_keys
from chatledger.settings import Settings
from chatledger.store.admin_log import AdminLog
from chatledger.store.trimmer import Trimmer
from chatledger.support.files import make_data_dir
from chatledger.views.history.monitoring import aliased_to
from chatledger.views.reader import ViewReader
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.rebuild import OnProgress
from chatledger.views.runner.store import ViewStore
from chatledger.views.runner.verify import Verdict, known_ids, verify


@dataclass(frozen=True, slots=True)
class Auditor:
    """The checks and the evidence that an auditor asks of a running ledger."""

    _log: Log
    _store: ViewStore
    _catch_up: ViewCatchUp
    _views: ViewReader
    _trimmer: Trimmer
    _admin_log: AdminLog
    _settings: Settings

    async def verify(
        self, seal: Seal | None, public_key: str | None, on_progress: OnProgress | None
    ) -> Verdict:
        """Check the chains and the views, and the log against a `seal` if one is given."""
        sealed = await self._check_against_seal(seal, public_key) if seal else Verdict(0, 0, [])
        keys = seal and {seal.public_key, *(public_keys(public_key) or ())}
        vouched = await self._log.signers.vouched_for(keys) if keys else None
        async for name, change in redactions(self._log, vouched):
            sealed.add(name, change.cause, lawful=change.lawful)
        await self._catch_up.reach_end()
        scratch_dir = make_data_dir(self._settings.data_dir)
        found = await verify(self._store, scratch_dir, on_progress)
        problems = sorted({*found.problems, *sealed.problems})
        return Verdict(found.conversations, found.commits, problems, sorted({*sealed.notes}))

    async def seal(self, path: str | Path, actor: str, on_progress: OnProgress | None) -> Seal:
        """Write a seal of what can be read, and record that."""
        async with self._trimmer.all_settled():
            signer = await self._log.signers.signer()
            survey = await self._store.losses.start_survey()
            seal = await make_seal(self._log, signer, on_progress, survey.see)
            await asyncio.to_thread(seal.write, Path(path))
            details = {"conversations": len(seal.heads), "signature": seal.signature}
            await self._admin_log.record_job(
                actor, "ledger.sealed", details, f"{path} seals only what could be read", survey
            )
        return seal

    async def export_bundle(
        self,
        path: str | Path,
        selection: ConversationFilter,
        actor: str,
        on_progress: OnProgress | None,
    ) -> Json:
        """Write a bundle and record that, unless one of its conversations may be damaged."""
        async with self._bundle(Path(path), selection, "bundle", actor, on_progress) as counts:
            return counts

    async def export_report(
        self,
        path: str | Path,
        selection: ConversationFilter,
        actor: str,
        on_progress: OnProgress | None,
    ) -> Json:
        """Write a page of what a bundle would hold, and record that."""
        if selection.user is selection.conversation is None:
            raise InvalidInput("a report is about one person: name a user or a conversation")
        with tempfile.TemporaryDirectory(prefix="chatledger-") as folder:
            bundle = Path(folder, "bundle.zip")
            async with self._bundle(bundle, selection, "html", actor, on_progress) as counts:
                # It waits for nothing, so on this loop it would hold up every turn.
                await asyncio.to_thread(asyncio.run, write_report(bundle, Path(path), selection))
        return {"conversations": counts["conversations"]}

    @asynccontextmanager
    async def _bundle(
        self,
        path: Path,
        selection: ConversationFilter,
        recorded_as: str,
        actor: str,
        on_progress: OnProgress | None,
    ) -> AsyncIterator[Json]:
        """Write a bundle for the block to use. If it lacks deltas, that is raised afterwards."""
        log, signer = self._log, await self._log.signers.signer()
        candidates = [*filter(selection.may_admit, await self._undamaged(selection))]
        if selection.user is not None:
            aliased = await self._views.read_fresh("history", aliased_to, key_of(selection.user))
            selection = replace(selection, aliased=frozenset(each.key for each in aliased))
        async with self._trimmer.all_settled(candidates):
            manifest = await write_bundle(log, signer, path, candidates, selection, on_progress)
            listed = manifest.conversations
            counts = {"conversations": len(listed), "commits": sum(each.commits for each in listed)}
            details: Json = {"format": recorded_as, "project": selection.project, **counts}
            if selection.conversation is not None:
                details["key"] = key_of(selection.conversation)
            await self._admin_log.record(actor, "ledger.exported", details)
            yield counts | {"public_key": signer.public_key}

    async def _undamaged(self, selection: ConversationFilter) -> Sequence[Address]:
        """The conversations to choose from. It raises if damage may touch a chosen one."""
        log, losses, user = self._log, self._store.losses, selection.user
        if selection.conversation is not None:
            await self._views.require_whole(named := parse_conversation(selection.conversation))
            if await log.head(log.address(named)) is None:
                raise NotFound(f"there is no conversation {selection.conversation}")
            return [log.address(named)]
        if user is None or (owned := await self._views.conversations_of(user)) is None:
            survey = await losses.start_survey()
            damage, found = await survey.finish(), survey.conversations
        else:
            for each in owned:
                with suppress(Damaged):  # It is then among the known losses.
                    await self._views.require_whole(each)
            damage, found = await losses.known(), list(map(log.address, owned))
        damage.within(selection.project, user).require_none("no bundle was written")
        return found

    async def _check_against_seal(self, seal: Seal, public_key: str | None) -> Verdict:
        verdict = Verdict(0, 0, [])
        if fault := await signer_fault(self._log, seal, public_keys(public_key)):
            verdict.add("the seal", fault)
        changes = [each async for each in changes_since(self._log, seal, public_keys(public_key))]
        unnamed = [key for key, name, change in changes if not (name or change.lawful)]
        ids = await self._store.database.read(known_ids, unnamed)
        for key, name, change in changes:
            verdict.add(name or ids.get(key, key), change.cause, lawful=change.lawful)
        return verdict

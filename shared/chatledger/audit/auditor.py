"""Verifying, sealing and exporting the whole ledger."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from chatledger.audit.bundle import write_bundle
from chatledger.audit.report import write_report
from chatledger.audit.seal import Seal, changes_since, make_seal, redactions, signer_fault
from chatledger.audit.selection import ConversationFilter, select
from chatledger.core import Core
from chatledger.domain.ids import key_of, parent_of
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput, ViewUnavailable
from chatledger.log.signing import public_keys
from chatledger.support.files import make_data_dir
from chatledger.views.runner.rebuild import OnProgress
from chatledger.views.runner.verify import Verdict, known_ids, verify


async def verify_ledger(
    core: Core, seal: Seal | None, public_key: str | None, on_progress: OnProgress | None
) -> Verdict:
    """Check the chains and the views, and the log against a `seal` if one is given."""
    sealed, vouched = Verdict(0, 0, []), None
    if seal is not None:
        trusted = public_keys(public_key)
        if fault := await signer_fault(core.log, seal, trusted):
            sealed.add("the seal", fault)
        vouched = await core.log.signers.vouched_for({seal.public_key, *(trusted or ())})
        changes = [each async for each in changes_since(core.log, seal, vouched)]
        unnamed = [key for key, name, change in changes if not (name or change.lawful)]
        ids = await core.store.database.read(known_ids, unnamed)
        for key, name, change in changes:
            sealed.add(name or ids.get(key, key), change.cause, lawful=change.lawful)
    async for name, change in redactions(core.log, vouched):
        sealed.add(name, change.cause, lawful=change.lawful)
    await core.catch_up.reach_end()
    scratch_dir = make_data_dir(core.settings.data_dir)
    found = await verify(core.store, scratch_dir, on_progress)
    problems = sorted({*found.problems, *sealed.problems})
    return Verdict(found.conversations, found.commits, problems, sorted({*sealed.notes}))


async def write_seal(
    core: Core, path: str | Path, actor: str, on_progress: OnProgress | None
) -> Seal:
    """Write a seal of what can be read, and record that."""
    async with core.trimmer.all_settled():
        signer = await core.log.signers.signer()
        seal = await make_seal(core.log, signer, on_progress)
        damage = await core.store.losses.inspect()  # It stops at a newer format, so it goes first.
        await asyncio.to_thread(seal.write, Path(path))
        details = {"conversations": len(seal.heads), "signature": seal.signature}
        outcome = f"{path} seals only what could be read"
        await core.record_job(actor, "ledger.sealed", details, damage, outcome)
    return seal


async def export_evidence(
    core: Core,
    kind: Literal["bundle", "html"],
    path: Path,
    selection: ConversationFilter,
    actor: str,
    on_progress: OnProgress | None,
    read_usage: Callable[..., Awaitable[Mapping[str, Any]]] | None = None,
) -> Json:
    """Write a bundle, or a page of what it would hold, and record that.

    Damage that may touch one of its conversations stops it. Lost deltas are raised afterwards.
    """
    if kind == "html" and selection.user is selection.conversation is None:
        raise InvalidInput("a report is about one person: name a user or a conversation")
    log, signer = core.log, await core.log.signers.signer()
    chosen, stated = await select(core, selection)
    async with core.trimmer.all_settled(chosen), AsyncExitStack() as stack:
        bundle = path
        if kind == "html":
            bundle = Path(
                stack.enter_context(TemporaryDirectory(prefix="chatledger-")), "bundle.zip"
            )
        manifest = await write_bundle(log, signer, bundle, chosen, stated, on_progress)
        listed = manifest.conversations
        counts = {"conversations": len(listed), "commits": sum(each.commits for each in listed)}
        details: Json = {"format": kind, "project": selection.project, **counts}
        if selection.conversation is not None:
            details["key"] = key_of(selection.conversation)
        await core.record_act(actor, "ledger.exported", details)
        if kind == "bundle":
            return counts | {"public_key": signer.public_key}
        usage = {}
        with suppress(ViewUnavailable):  # The page then says that it has no cost.
            for name in (each.conversation for each in listed):
                if read_usage and not parent_of(name):
                    with suppress(InvalidInput):  # It is erased, or a profile's corrections.
                        found = await read_usage(
                            conversation=name, since=selection.since, until=selection.until
                        )
                        usage[name] = found["totals"]
        # It waits for nothing, so on this loop it would hold up every turn.
        await asyncio.to_thread(asyncio.run, write_report(bundle, path, selection, usage))
        return {"conversations": len(listed)}

"""The run on one disk: `chatledger up` works while its disk fills, and then the disk is damaged.

Nothing is replicated here, so damage does lose commits. What must never happen is a silent loss.
"""

import asyncio
import random
import shutil
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product

import chatledger
from chatledger.domain.ids import ConversationId
from chatledger.errors import LedgerError
from chatledger.settings import Settings
from tests.faults import damage
from tests.faults.checker import check
from tests.faults.client import Client
from tests.faults.evidence import SETTLE_SECONDS
from tests.faults.records import Evidence, Journal
from tests.faults.run import open_http, until
from tests.faults.script import Model
from tests.faults.site import ADMIN_KEY, LEASE_SECONDS, PARTITIONS
from tests.faults.transcript import threads_in
from tests.faults.workload import run_workload
from tests.rig.commands import Service
from tests.rig.disk import full_disk
from tests.rig.waiting import eventually

FULL_SECONDS = 3
CALM_SECONDS = 2
SCRUB_SECONDS = 5
ROUND_SECONDS = 60
NEW_WRITES = 8


@dataclass
class DiskOutcome:
    counts: Counter = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)

    def figures(self):
        return {**self.counts, "violations": len(self.failures)}


async def run_on_one_disk(folder, seconds, seed, damages=damage.OF_THE_LOG + damage.OF_THE_VIEWS):
    """Each damage strikes two copies of the data dir: one after a crash, one after a clean stop."""
    outcome, journal = DiskOutcome(), Journal()
    crashed, stopped = folder / "crashed", folder / "stopped"
    prompts = await _work_on_a_filling_disk(stopped, crashed, journal, outcome, seconds, seed)
    async with _connect(stopped) as ledger:
        log = await _read(ledger, journal.known)
        log |= await _read(ledger, [each for events in log.values() for each in threads_in(events)])
        outcome.failures += map(str, (await ledger.verify()).problems)
    violations = check(Evidence(journal, prompts, log, {}, {}))
    outcome.failures += [*journal.surprises, *(": ".join(each) for each in violations)]
    kinds = Counter(event["type"] for events in log.values() for event in events)
    outcome.counts.update({"completed turns": kinds["turn.completed"], "events": kinds.total()})
    if not (kinds["turn.completed"] and outcome.counts["full disks"]):
        outcome.failures.append("too little work: no turn completed, or the disk never filled")

    for original, harm in product((crashed, stopped), damages):
        copy = shutil.copytree(original, folder / f"{original.name}-{harm.__name__}")
        harm(copy, random.Random(f"{seed} {copy.name}"))
        judge = _judge_log_damage if harm in damage.OF_THE_LOG else _judge_view_damage
        outcome.counts["damaged disks"] += 1
        try:
            async with asyncio.timeout(ROUND_SECONDS):
                await judge(copy, log, outcome)
        except (LedgerError, TimeoutError) as error:
            outcome.failures.append(f"{copy.name}: the ledger could not say its state: {error!r}")
    return outcome


async def _work_on_a_filling_disk(data_dir, crashed, journal, outcome, seconds, seed):
    """Returns the model's prompts, and leaves in `crashed` what a power cut would have left."""
    with Model() as provider:
        environment = provider.environment | {
            "CHATLEDGER_ADMIN_KEY": ADMIN_KEY,
            "CHATLEDGER_LEASE_SECONDS": str(LEASE_SECONDS),
            "CHATLEDGER_PARTITIONS": str(PARTITIONS),
            "CHATLEDGER_NATS_URL": "",
            "CHATLEDGER_DATABASE_URL": "",
        }
        with Service("up", "--data-dir", data_dir, env=environment) as up:
            deadline = time.monotonic() + max(seconds, CALM_SECONDS + FULL_SECONDS + 1)
            running = until(deadline)
            async with open_http() as http:
                await asyncio.gather(
                    _fill_again_and_again(data_dir, deadline, outcome),
                    run_workload(lambda: Client(http, [up.url], journal, running), journal, seed),
                )
            async with _connect(data_dir) as ledger:
                await eventually(lambda: _is_at_rest(ledger), SETTLE_SECONDS)
                up.pause()
                shutil.copytree(data_dir, crashed)
                up.resume()
    return provider.prompts


async def _fill_again_and_again(data_dir, deadline, outcome):
    while time.monotonic() + CALM_SECONDS + FULL_SECONDS < deadline:
        await asyncio.sleep(CALM_SECONDS)
        with suppress(ValueError, ProcessLookupError):  # It is just being restarted.  # noqa: SIM117
            with full_disk(int((data_dir / "nats/server.pid").read_text())):
                outcome.counts["full disks"] += 1
                await asyncio.sleep(FULL_SECONDS)


async def _is_at_rest(ledger):
    with suppress(LedgerError):
        await ledger.conversation("rig:default:probe").add("Can this be written?")
        await ledger.catch_up()
        status = await ledger.status()
        return status["healthy"] and status["open_turns"] == 0
    return False


async def _judge_log_damage(data_dir, before, outcome):
    """New writes reuse the lost sequences, and a rebuild would drop the views' copies."""
    async with _connect(data_dir, lease_seconds=0.3) as ledger:
        for number in range(NEW_WRITES):
            with suppress(LedgerError):
                await ledger.conversation(f"rig:default:new{number}").add("After the damage")
        with suppress(AssertionError, TimeoutError):  # The damage may have been harmless.
            await eventually(lambda: _is_unhealthy(ledger), SCRUB_SECONDS)
        first = await _aftermath(ledger, before, data_dir.name)
        with suppress(LedgerError):
            await ledger.rebuild()
    async with _connect(data_dir) as ledger:
        second = await _aftermath(ledger, before, f"{data_dir.name}, then a rebuild")
    outcome.counts["losses to name"] += len(damage.lost(before, first))
    for aftermath in (first, second):
        outcome.failures += damage.silent_losses(before, aftermath)


async def _is_unhealthy(ledger):
    return not (await ledger.status())["healthy"]


async def _judge_view_damage(data_dir, before, outcome):
    async with _connect(data_dir) as ledger:
        await ledger.rebuild()
        after = await _aftermath(ledger, before, data_dir.name)
    if damage.lost(before, after) or after.named or not after.healthy:
        outcome.failures.append(f"{data_dir.name}: a rebuild did not mend it")


async def _aftermath(ledger, conversations, what):
    """`status` goes first, so it must have noticed by itself."""
    status, verdict = await ledger.status(), await ledger.verify()
    said = f"{status} {verdict.problems}"
    named = {n for n in conversations if repr(n) in said or ConversationId.parse(n).key in said}
    return damage.Aftermath(what, await _read(ledger, conversations), status["healthy"], named)


async def _read(ledger, conversations):
    log = {name: [] for name in conversations}
    for name, events in log.items():
        with suppress(LedgerError):
            async for event in ledger.conversation(name).events():
                events.append(event.model_dump(mode="json"))
    return log


def _connect(data_dir, **settings):
    """With default settings, whatever the environment or `.env` may say."""
    return chatledger.connect(Settings.model_construct(data_dir=data_dir, **settings))

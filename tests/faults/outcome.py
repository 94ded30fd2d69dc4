"""The verdict on a run, and its figures."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from tests.faults.apis import APIS
from tests.faults.checker import check
from tests.faults.injector import CUTS, GATEWAY_FAULTS
from tests.faults.records import Evidence
from tests.faults.transcript import ENDINGS

COMPLETED_TURNS_FOR_EACH_FAULT = 1
NEEDED_WORK = ("resumes", "cancels", "adds", "tool results", "history reads", "window reads")
NEEDED_WORK += ("external deltas", "erasures", "backups", *(f"{api.name} calls" for api in APIS))
NEEDED_WORK += ("archives", "resent secrets")
FATES = ("redacted", "erased", "held")
FAULTS_FOR_EVERY_STEP = 2 * len(GATEWAY_FAULTS)


@dataclass
class Outcome:
    evidence: Evidence
    faults: list
    wanted: int
    seconds: float
    settle_seconds: float

    @cached_property
    def violations(self):
        return check(self.evidence)

    @property
    def failures(self):
        """Why the run fails, if it does."""
        broken = [f"{promise}: {detail}" for promise, detail in self.violations]
        return [*broken, *self.evidence.journal.surprises, *self._shortfalls()]

    def figures(self):
        journal, log = self.evidence.journal, self.evidence.log
        faults = Counter(f"{fault.action} {fault.target}" for _, fault in self.faults)
        endings = Counter(
            " ".join(filter(None, [event["type"].removeprefix("turn."), event["data"]["reason"]]))
            for event in self._endings()
        )
        return {
            "faults": f"{faults.total()} in {self.seconds:.0f} s ({_listed(faults)})",
            "steps": _listed(Counter(fault.step for _, fault in self.faults if fault.step)),
            "turns": f"{endings.total()} ({_listed(endings)})",
            "clients": _listed(journal.work),
            "secrets": _listed(Counter(each.fate or "unacknowledged" for each in journal.secrets)),
            "events shown": sum(len(shown.events) for shown in journal.shown),
            "events stored": f"{sum(map(len, log.values()))} in {len(log)} conversations",
            "model requests": len(self.evidence.prompts),
            "rows rebuilt": sum(rows.total() for rows in self.evidence.rebuilt_rows.values()),
            "settled in": f"{self.settle_seconds:.1f} s",
            "violations": len(self.violations),
        }

    def _endings(self):
        return [e for events in self.evidence.log.values() for e in events if e["type"] in ENDINGS]

    def _shortfalls(self):
        """A system that does nothing breaks no promise, so a run must show that it worked."""
        completed = sum(event["type"] == "turn.completed" for event in self._endings())
        if len(self.faults) < self.wanted:
            yield f"too little work: {len(self.faults)} of {self.wanted} faults fit in the time"
        if len(self.faults) >= FAULTS_FOR_EVERY_STEP:
            for action, _, step in set(GATEWAY_FAULTS) - {fault[:3] for _, fault in self.faults}:
                yield f"too little work: no {action} came {step}"
        if completed < COMPLETED_TURNS_FOR_EACH_FAULT * len(self.faults):
            yield f"too little work: {completed} turns completed under {len(self.faults)} faults"
        for fate in set(FATES) - {secret.fate for secret in self.evidence.journal.secrets}:
            yield f"too little work: no secret was {fate}"
        has_cuts = any(fault.action in CUTS for _, fault in self.faults)
        for kind in (*NEEDED_WORK, *["node reads"] * has_cuts):
            if not self.evidence.journal.work[kind]:
                yield f"too little work: no {kind} succeeded"


def _listed(counts):
    return ", ".join(f"{name}: {count}" for name, count in sorted(counts.items()))

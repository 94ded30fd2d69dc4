"""`chatledger`, with a trap at each step of a tail's life. The product itself has no hooks.

A trap is armed by a file in the process's folder. The process that reaches it removes the file and
stops itself, so that the injector can strike at exactly that step.
"""

import os
import signal
from contextlib import suppress
from functools import wraps

from chatledger.log.log import Log
from chatledger.log.tail import Tails
from chatledger.store import trimmer
from tests.faults.sabotage import SABOTAGES

SABOTAGE = "FAULTS_SABOTAGE"
SETTLE_AFTER = trimmer.SETTLE_AFTER / 120


def _opens(address, after, body, *_):
    return body.tail


def _settles(address, after, body, *_):
    return body.deltas


def _first_delta(tail, record, *_):
    return record.body and not tail.seq


def _later_delta(tail, record, *_):
    return record.body and tail.seq


def _any(*_):
    return True


STEPS = {
    "after the opening commit": (Log, "append", _opens),
    "before a first delta": (Tails, "append", _first_delta),
    "after an unconfirmed delta": (Tails, "append", _first_delta),
    "before a later delta": (Tails, "append", _later_delta),
    "after a later delta": (Tails, "append", _later_delta),
    "after the fence": (Tails, "close", _any),
    "after the settling commit": (Log, "append", _settles),
    "after a trim's survey": (Tails, "survey", _any),
    "before a trim's purge": (trimmer, "purge", _any),
}


def _with_trap(step, method, applies):
    def spring():
        with suppress(FileNotFoundError):
            os.unlink(step)  # noqa: PTH108
            signal.raise_signal(signal.SIGSTOP)

    @wraps(method)
    async def trapped(self, *arguments, **options):
        is_step = applies(*arguments)
        if is_step and step.startswith("before"):
            spring()
        result = await method(self, *arguments, **options)
        if is_step and result and step.startswith("after"):
            spring()
        return result

    return trapped


if __name__ == "__main__":
    from chatledger_services.cli import main

    trimmer.SETTLE_AFTER = SETTLE_AFTER
    if name := os.environ.get(SABOTAGE):
        SABOTAGES[name](setattr)
    for step, (owner, name, applies) in STEPS.items():
        setattr(owner, name, _with_trap(step, getattr(owner, name), applies))
    main()

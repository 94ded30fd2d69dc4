"""Ways to break the product on purpose, which the rig must catch. Each is given a `setattr`."""

from msgspec.structs import replace

from chatledger.custody.holds import HoldRegister
from chatledger.custody.redaction import Redactor
from chatledger.log.connection import Connection
from chatledger.log.log import Log
from chatledger.log.packing import TimedDelta
from chatledger.log.tail import Tails, whole_millisecond
from chatledger.store.writer import Writer


def no_fence(patch):
    async def close(self, tail, deadline):
        return True

    patch(Tails, "close", close)


def no_confirmation(patch):
    async def append_delta(self, tail, delta, record, deadline):
        stored = await self.tails.append(tail, record, deadline)
        return stored and tail.with_delta(delta, stored)

    patch(Log, "append_delta", append_delta)


def trim_open_tails(patch):
    async def standing(self, tail):
        return "settled"

    patch(Tails, "standing", standing)


def show_before_append(patch):
    commit = Writer._commit

    async def show_first(self, conversation, before, decision, actor, deadline):
        if (tail := before.tail) and decision.events[0].type == "turn.delta":
            delta = TimedDelta(whole_millisecond(decision.now), actor, decision.events[0])
            record = replace(tail.record_of(delta), seq=tail.seq + 1)
            self._live.offer_tail(tail.with_delta(delta, record))
        return await commit(self, conversation, before, decision, actor, deadline)

    patch(Writer, "_commit", show_first)


def no_barrier(patch):
    async def barrier(self, stream):
        pass

    patch(Connection, "barrier", barrier)


def careless_custody(patch):
    """A redaction leaves the old commits where they are, and no hold forbids anything."""

    async def nothing(*_):
        pass

    patch(Redactor, "_remove_copies", nothing)
    patch(HoldRegister, "require_none", nothing)


OF_TAILS = {
    each.__name__: each for each in (no_fence, no_confirmation, trim_open_tails, show_before_append)
}
SABOTAGES = OF_TAILS | {each.__name__: each for each in (no_barrier, careless_custody)}

"""Pacing: a stream does its work once for each tick of a clock that all streams share.

The first delta of an answer never waits. A later one waits only if its stream has been served in
this tick already, so a model that is slower than the ticks is not delayed at all.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

_SHORTEST_SECONDS = 0.04
"""25 deltas a second look as smooth as a film, and each one costs the log a flush."""
_SECONDS_PER_STREAM = 0.01
_USUAL_SECONDS = 0.125
_DELTAS_PER_SECOND = 800
"""Past this many for the whole process, ticks grow longer than usual."""
_LONGEST_SECONDS = 0.5
_MOST_BUSY_SHARE = 1 / 3
"""If waking the streams takes more than this of two ticks in a row, the process is short of CPU."""
_LONGEST_STARVED_SECONDS = 1.0
_PAUSING_FROM_SECONDS = 0.05
"""A paused socket may hide an answer's end for a tick. That pays only if both last this long."""
_WAKES_AT_ONCE = 20
_BETWEEN_WAKES_SECONDS = 0.004
"""Streams that are woken together are shown together, so each would wait for all the others."""
_WAKES_BESIDE_A_START = 4


def tick_seconds(streams: int) -> float:
    """The length of a tick: 40 ms for a few streams, 125 ms from 13, and longer from 100."""
    usual = min(max(streams * _SECONDS_PER_STREAM, _SHORTEST_SECONDS), _USUAL_SECONDS)
    return min(max(usual, streams / _DELTAS_PER_SECOND), _LONGEST_SECONDS)


class Pacer:
    """The clock of one event loop. It has a timer only while a stream waits."""

    def __init__(self) -> None:
        self.streams = 0
        self._has_new_stream = False
        self._next_tick = 0.0
        self._waking_seconds = deque([0.0], maxlen=2)
        self._waiting: list[Callable[[], object]] = []

    def add_stream(self) -> None:
        """Count one more, and give way to it."""
        self.streams += 1
        self._has_new_stream = True

    @property
    def is_busy(self) -> bool:
        """Whether ticks are long enough for sockets to be paused."""
        return tick_seconds(self.streams) >= _PAUSING_FROM_SECONDS

    def next_tick(self) -> float:
        """When the present tick ends, by `time.monotonic`."""
        if (now := time.monotonic()) >= self._next_tick and not self._waiting:
            self._next_tick = now + tick_seconds(self.streams)
        return self._next_tick

    def call_at_tick(self, wake: Callable[[], object]) -> None:
        """Call `wake` when the present tick ends."""
        if not self._waiting:
            delay = self._next_tick - time.monotonic()
            asyncio.get_running_loop().call_later(delay, self._tick)
        self._waiting.append(wake)

    def _tick(self) -> None:
        due, self._waiting = deque(self._waiting), []
        now, starved = time.monotonic(), min(self._waking_seconds) / _MOST_BUSY_SHARE
        seconds = max(tick_seconds(self.streams), min(starved, _LONGEST_STARVED_SECONDS))
        self._next_tick = now + seconds
        self._wake(due, now)

    def _wake(self, due: deque[Callable[[], object]], began: float) -> None:
        """Some at a time. While turns start, a few in each round, so that first tokens pass."""
        most, rest = _WAKES_AT_ONCE, _BETWEEN_WAKES_SECONDS
        if self._has_new_stream:
            most, rest, self._has_new_stream = _WAKES_BESIDE_A_START, 0, False
        for _ in range(min(len(due), most)):
            due.popleft()()
        if due:
            asyncio.get_running_loop().call_later(rest, self._wake, due, began + rest)
        else:
            self._waking_seconds.append(time.monotonic() - began)


class Pace:
    """One stream's place on the clock. Its source finds it in `CURRENT_PACE`.

    Chunks are joined after they are read. Once an answer has gone on for a moment under load, a
    source that has a socket can do better, and leave them unread: see `should_pause`.
    """

    def __init__(self, pacer: Pacer) -> None:
        pacer.add_stream()
        self._pacer = pacer
        self._due = 0.0
        self._long_from = math.inf
        self._vain_holds = 0
        self._passes = 0
        self.source_pauses = False
        """The source keeps the pace, so what it gives must not wait again."""

    def close(self) -> None:
        """The stream has ended, and no longer counts as load."""
        self._pacer.streams -= 1

    @property
    def is_early(self) -> bool:
        """Whether the stream has been served in this tick."""
        return time.monotonic() < self._due

    def served(self) -> None:
        """The stream has had its work for this tick."""
        if not self._due:
            self._long_from = time.monotonic() + _PAUSING_FROM_SECONDS
        self._due = self._pacer.next_tick()

    def should_hold(self) -> bool:
        """For the taker of chunks: whether to wait until the tick ends for more to join them."""
        if self.source_pauses or not self.is_early:
            return False
        self._passes -= 1
        return self._passes < 0

    def held(self, *, gained: bool) -> None:
        """Hold ever more rarely while it gains nothing: the source may be waiting for its taker."""
        self._vain_holds = 0 if gained else self._vain_holds + 1
        self._passes = 4**self._vain_holds // 4

    def should_pause(self) -> bool:
        """For a source, before each read: whether to pause its socket until the tick ends."""
        now, is_busy = time.monotonic(), self._pacer.is_busy
        self.source_pauses = is_busy and now > self._long_from
        return self.source_pauses and now < self._due

    def call_at_tick(self, wake: Callable[[], object]) -> None:
        """Call `wake` when the tick ends."""
        self._pacer.call_at_tick(wake)


CURRENT_PACE: ContextVar[Pace | None] = ContextVar("pace", default=None)
"""Set in the task that reads a model for a turn, and so found through any codec's wrappers."""

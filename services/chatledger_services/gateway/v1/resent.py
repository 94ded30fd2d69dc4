"""Reading only what is new in a history that its client resends.

An agent resends 700 KB to add 3 KB. So a body is cut into its raw items, which are compared with
those of the same client's last request. Only the ones that differ are parsed and checked.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from chatledger.domain.state import ResentMessage
from chatledger.domain.values import Json

split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_list = msgspec.json.Decoder(list[Raw]).decode


class Group(NamedTuple):
    """The messages that so many items of a history stand for."""

    items: int
    messages: list[ResentMessage]
    is_checked_each_time: bool = False
    """It names something that may have been deleted by the next request, such as a file."""


Reader = Callable[[list[Any], int], Iterable[Group]]
"""Reads some items, given the place of the first. It raises if one cannot be recorded."""


@dataclass(slots=True)
class Step:
    """An answer and what follows it, or else items that are yet to be read."""

    start: int
    end: int
    items: list[Any] = field(default_factory=list)
    messages: list[ResentMessage] = field(default_factory=list)
    is_reusable: bool = True


@dataclass(slots=True)
class ResentHistory:
    """One request's history: as it was spelled, and in steps."""

    spelled: bytes
    raw_items: list[Raw]
    steps: list[Step]

    @classmethod
    def of(cls, body: bytes, name: str) -> "ResentHistory | None":
        """The list in a body's field, unread. None if there is none, which the parser explains."""
        try:
            raw_items = _split_list(spelled := bytes(split_object(body)[name]))
        except (msgspec.DecodeError, KeyError, UnicodeDecodeError, RecursionError):
            return None
        return cls(spelled, raw_items, [Step(0, len(raw_items))]) if raw_items else None

    @property
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive."""
        return 3 * len(self.spelled) + 2000 * len(self.raw_items)

    @property
    def landmark(self) -> int:
        """Tells it from the same caller's other histories. The first item may hold the time."""
        return hash(bytes(self.raw_items[:2][-1]))

    @property
    def unread(self) -> list[Step]:
        """The steps that no earlier request has had."""
        return [step for step in self.steps if not step.messages]

    def reuse(self, earlier: "ResentHistory") -> None:
        """Take the steps that stand unchanged, and in the same place, in an earlier request."""
        ours, theirs, self.steps, at = self.raw_items, earlier.raw_items, [], 0
        # The last step may go on in this request, and so is read again.
        for step in earlier.steps[:-1]:
            span = slice(step.start, step.end)
            if step.is_reusable and step.end < len(ours) and ours[span] == theirs[span]:
                self.steps += [Step(at, step.start), step] if at < step.start else [step]
                at = step.end
        self.steps.append(Step(at, len(ours)))

    def without_known(self, body: bytes) -> bytes:
        """The body with only the unread items in its list."""
        at = body.find(self.spelled[:256])
        if len(self.steps) == 1 or not body.startswith(self.spelled, at):
            return body
        unread = (raw for step in self.unread for raw in self.raw_items[step.start : step.end])
        return b"%b[%b]%b" % (body[:at], b",".join(unread), body[at + len(self.spelled) :])

    def take(self, parsed: list[Any]) -> bool:
        """Give the unread steps their items. False if `parsed` is not exactly those."""
        at = 0
        for step in self.unread:
            step.items = parsed[at : (at := at + step.end - step.start)]
        return at == len(parsed)

    def read(self, reader: Reader) -> list[ResentMessage]:
        """Every message. Only the unread steps go through `reader`."""
        self.steps = [
            each
            for step in self.steps
            for each in ((step,) if step.messages else _steps_in(step, reader))
        ]
        return [message for step in self.steps for message in step.messages]


def resent(messages: Sequence[Json]) -> list[ResentMessage]:
    """Messages in the common shape, as those of a client's history."""
    return [ResentMessage(0, 0, message) for message in messages]


def _steps_in(unread: Step, reader: Reader) -> Iterator[Step]:
    step, items = Step(unread.start, unread.start), iter(unread.items)
    for group in reader(unread.items, unread.start):
        if step.items and group.messages[0].role == "assistant":
            yield step
            step = Step(step.end, step.end)
        step.items += islice(items, group.items)
        step.end += group.items
        step.messages += group.messages
        step.is_reusable &= not group.is_checked_each_time
    yield step

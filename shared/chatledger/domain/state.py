"""What is known of a conversation after some of its events. Constants bound all of it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from chatledger.domain.attachments import references
from chatledger.domain.deltas import CallMetadata, Delta, sendable
from chatledger.domain.holds import Hold
from chatledger.domain.messages import has_content
from chatledger.domain.values import Json, digest, memory_size

T = TypeVar("T")


MAX_QUEUED_TURNS = 100
MAX_RECEIPTS = 128
"""How many turn ids and idempotency keys a conversation remembers."""


class cached_attribute(Generic[T]):  # noqa: N801 (it is used as `property` is)
    """`functools.cached_property` without the lock that it takes in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


class Entry(Struct, frozen=True, dict=True):
    """A message in the conversation's tree. Ids count from 1, and 0 is the root."""

    id: int
    parent: int
    message: Json
    generated: bool = False
    size: int = 0
    """The bytes that the message takes as JSON, with its attachments."""
    origin: str | None = None
    """The target whose reasoning or signatures it holds, if that is known."""

    @cached_attribute
    def role(self) -> str:
        """Who speaks."""
        return str(self.message["role"])

    @cached_attribute
    def sent(self) -> Json:
        """The message as a model gets it. Recorded requests depend on this: see ASSEMBLER."""
        message = sendable(self.message) if self.generated else self.message
        # OpenAI refuses an empty list of calls, which other servers put in their answers.
        unsent = ("metadata", "tool_calls") if message.get("tool_calls") == [] else ("metadata",)
        if message.keys().isdisjoint(unsent):
            return message
        return {name: value for name, value in message.items() if name not in unsent}

    @cached_attribute
    def digest(self) -> str:
        """The hash of `sent`. It is kept, so a request is hashed without reading its messages."""
        return digest(self.sent)

    @cached_attribute
    def stands_alone(self) -> bool:
        """Whether it is valid in a request by itself: not a tool call, a result or empty."""
        if self.role != "assistant":
            return self.role != "tool"
        return not self.sent.get("tool_calls") and has_content(self.sent)

    @cached_attribute
    def is_flat(self) -> bool:
        """Whether a shallow copy of `sent` is a whole one."""
        return not any(isinstance(value, dict | list) for value in self.sent.values())

    @cached_attribute
    def attachments(self) -> list[str]:
        """The references in `sent`."""
        return references(self.sent)

    @cached_attribute
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive, with all that is worked out about it."""
        return 600 + memory_size(self.message)

    @cached_attribute
    def memo(self) -> dict[object, Any]:
        """What tokenizers and strategies have worked out about this message."""
        return {}


class SyntheticMessage(Entry, frozen=True):
    """A message that was made or altered for one request, and so is not stored as it stands."""

    reference: Json | None = None
    """What the log holds in its place, if not the message itself."""

    @cached_attribute
    def sent(self) -> Json:
        """The message, untouched."""
        return self.message


class ResentMessage(Entry, frozen=True):
    """A message of a client's own history. A gateway keeps it for the next request to repeat."""

    original: Json | None = None
    """What the client sent, if that has an unknown shape, and `message` is its `stand_in`."""


class ShortenedMessage(SyntheticMessage, frozen=True):
    """A stored message, of which one request holds only a part."""


class Summary(Struct, frozen=True, dict=True, omit_defaults=True):
    """The running summary of the branch, from message `first` to `through`."""

    text: str
    first: int
    through: int
    reading: tuple[int, int] | None = None
    """The next message, and how many of its characters are covered already."""

    @property
    def reach(self) -> int:
        """The last message that it tells of, in whole or in part."""
        return self.reading[0] if self.reading else self.through

    @cached_attribute
    def entry(self) -> SyntheticMessage:
        """The summary as a model gets it."""
        heading = "Summary of the earlier part of this conversation:\n"
        return SyntheticMessage(0, 0, {"role": "system", "content": heading + self.text})


class JobAttempt(Struct, frozen=True, omit_defaults=True):
    """A background job that is claimed, or that has failed and is backing off."""

    not_before: datetime
    failures: int = 0
    reason: str | None = None
    """Why the last call failed."""


class Memory(Struct, frozen=True, dict=True, omit_defaults=True):
    """The end of the active branch: all that a window can draw on."""

    preamble: tuple[Entry, ...] = ()
    """The leading system messages, which never fall out."""
    older: tuple[Entry, ...] = ()
    """The pinned and important steps that have fallen out of `recent`."""
    recent: tuple[Entry, ...] = ()
    size: int = 0
    """The bytes in `recent`."""
    truncated: bool = False
    """Whether messages have fallen out of `recent`."""
    cleared_through: int = 0
    """No message with this id or a lower one is remembered."""
    pins: tuple[int, ...] = ()
    important: tuple[tuple[float, int], ...] = ()
    """The importance and id of the most important messages, greatest first."""
    summary: Summary | None = None
    anchor: tuple[int, int] | None = None
    """The message that windows have started at since the last eviction, and that budget."""
    withdrawn: dict[int, str] = {}
    """Why each of these messages is kept from the model."""
    refusers: dict[int, str] = {}
    """For those that only one model is spared, that model."""
    withdrawn_until: dict[int, datetime] = {}
    """For those that are to come back, when they do."""

    @cached_attribute
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive."""
        summary = memory_size(self.summary.text) if self.summary else 0
        return summary + sum([entry.weight for entry in self.entries])

    @property
    def marked(self) -> list[int]:
        """The ids of the messages that outlive others."""
        return [*self.pins, *(message_id for _, message_id in self.important)]

    @property
    def entries(self) -> tuple[Entry, ...]:
        """Every message held, in order."""
        return self.preamble + self.older + self.recent


class WriteReceipt(Struct, frozen=True, array_like=True, gc=False):
    """Proof that a keyed write was made, so that its retry can be told from a new one."""

    key: str
    fingerprint: str
    version: int
    is_turn: bool


class OpenTurn(Struct, frozen=True, omit_defaults=True):
    """A turn that is queued or running."""

    id: str
    owner: str
    receipt: WriteReceipt
    base: int = 0
    """The head before the turn's first message."""
    draft: Delta = {}
    """The deltas since the turn's last whole message, joined."""
    seq: int | None = None
    carry: Json = {}
    target: str | None = None
    """Whom its latest request was for."""
    omissions: Json = {}
    """What that request left out or shortened."""
    quoted: Json | None = None
    """The reference to the quotations that the ledger last gave it."""

    @property
    def call(self) -> CallMetadata:
        """What the chunks of an external turn have said about their model call."""
        return CallMetadata(*map(self.carry.get, ("model", "usage", "finish_reason")))


class Thread(Struct, frozen=True, omit_defaults=True):
    """What a thread's first event says of it."""

    purpose: str
    is_side: bool = False
    source: str | None = None
    at: int = 0


class Prefix(Struct, frozen=True, array_like=True):
    """A run of the messages of the request at `version`, which the next one may give by hash."""

    version: int
    start: int
    end: int
    sha256: str


class Conversation(Struct, frozen=True, omit_defaults=True):
    """The state that `decide` reads and `evolve` advances."""

    id: str
    version: int = 0
    updated_at: datetime | None = None
    active_at: datetime | None = None
    """When the latest message was added."""
    closed: bool = False
    removed: bool = False
    held: bool = False
    erased: bool = False
    head: int = 0
    last_id: int = 0
    title: str | None = None
    memory: Memory = Memory()
    running: OpenTurn | None = None
    queue: tuple[OpenTurn, ...] = ()
    receipts: tuple[WriteReceipt, ...] = ()
    literals: tuple[str, ...] = ()
    """The hashes of the values in the last request, which the next may give by reference."""
    variables: Json = {}
    """Those of the latest turn."""
    options: Json = {}
    """The `params` and `system_prompt` that the latest turn was given."""
    options_version: int = 0
    """The version of the event that gave them."""
    deletion_version: int = 0
    """The version of the latest `response.deleted`."""
    failed: int = 0
    """The message that the latest failed turn ended with."""
    limit: tuple[str, int, datetime] | None = None
    """A model that has refused a request as too long, the tokens it is sent, and until when."""
    reasoning_target: str | None = field(default=None, name="thinker")
    """The target that last answered with `reasoning_content`."""
    slots: Json = {}
    metadata: Json = {}
    instructions: str | None = None
    """A hash of the system prompt that a proxy's client sent with the latest turn."""
    is_resent: bool = False
    """Whether such a client has sent earlier answers back."""
    prefix: Prefix | None = None
    thread: Thread | None = None
    """Set if this conversation is a thread of another."""
    has_threads: bool = False
    jobs: dict[str, JobAttempt] = field(default_factory=dict, name="chores")
    profiled_through: int = 0
    settings: Json | None = None
    """A project's settings, if this is the record of a project."""
    holds: dict[str, Hold] = {}
    """The standing holds by id, if this is the register of holds."""
    tree: Sequence[Entry] | None = None
    """Every message ever added. It is set for one step after `TreeNeeded`, and never stored."""

    @property
    def remembers(self) -> bool:
        """Whether any message was added since memory was last cleared."""
        return self.last_id > self.memory.cleared_through

    @property
    def open_turns(self) -> tuple[OpenTurn, ...]:
        """The running turn, then the queue."""
        return self.queue if self.running is None else (self.running, *self.queue)

    def open_turn(self, turn_id: str) -> OpenTurn | None:
        """The turn with this id, unless it has ended."""
        return next((turn for turn in self.open_turns if turn.id == turn_id), None)

    def whole_tree(self) -> Sequence[Entry]:
        """Every message, where message `n` is at index `n - 1`."""
        if self.tree is not None:
            return self.tree
        entries = self.memory.entries
        if len(entries) < self.last_id:
            raise TreeNeeded
        return entries

    def path_to(self, message_id: int) -> list[Entry]:
        """The messages from the root to this one."""
        tree, path = self.whole_tree(), []
        while message_id:
            path.append(tree[message_id - 1])
            message_id = path[-1].parent
        return path[::-1]


class TreeNeeded(Exception):
    """A rule needs messages that the state lacks. The loader adds the tree and runs it again."""

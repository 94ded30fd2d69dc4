"""The events of a conversation. These classes are the stored format: see docs/log-format.md."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from chatledger.domain.deltas import Delta
from chatledger.domain.ids import SCORE_NAME
from chatledger.domain.values import Json, digest

Status = Literal["completed", "cancelled", "failed"]
RequestSource = Literal["sent", "declared", "handed_over"]
JobPurpose = Literal["summary", "profile"]
CallPurpose = Literal[JobPurpose, "side"]
MoveReason = Literal["edit", "regenerate", "pop", "rollback", "switch", "import"]

Withdrawal = Literal["refused", "media_refused", "retried", "deleted"]
Reference = tuple[int, int] | str | Json
"""Part of a request: a range of message ids, the hash of a message given earlier, a message,
the sources of quotations, several of these joined into one, or a run of an earlier request's."""

REDACTED = "redacted"
"""Stands in place of a hash from which redacted text could be guessed."""

_DELTA_FIELDS = tuple(Delta.__annotations__)


class BaseEvent(BaseModel):
    """What all events share. A field that is None is not stored."""

    model_config = ConfigDict(frozen=True)

    turn_id: str | None = None


class MessageAdded(BaseEvent):
    """A message joined the conversation, as the child of its head."""

    type: Literal["message.added"] = "message.added"
    id: int
    parent: int
    message: Json
    created_at: datetime | None = None
    """When it was first written, if that was before it was imported."""
    generated: bool | None = None
    """True if it was assembled from this turn's deltas."""
    origin: str | None = None
    """The `target` that wrote it, if it holds reasoning or signatures that only that can use."""
    model: str | None = None
    usage: Json | None = None
    finish_reason: str | None = None
    choices: list[Json] | None = None
    key: str | None = None
    """The idempotency key of the write that this message ends."""
    fingerprint: str | None = None


class TurnOpening(BaseEvent):
    """Base class of the events that a turn may begin with."""

    wire: Json | None = None
    """For an API whose state the ledger holds: its name as `api`, and its facts about the turn."""


class TurnQueued(TurnOpening):
    """A turn waits for the ones before it. Its input is not yet a message."""

    type: Literal["turn.queued"] = "turn.queued"
    turn_id: str
    owner: str
    fingerprint: str
    input: list[Json]


class TurnStarted(TurnOpening):
    """A turn has the conversation to itself, and only its owner may write to it."""

    type: Literal["turn.started"] = "turn.started"
    turn_id: str
    owner: str
    fingerprint: str
    variables: Json | None = None
    options: Json | None = None
    """The caller's `params` and `system_prompt`, if they differ from those of the turn before."""
    history: str | None = None
    """A hash of the last message that a proxy's client sent, by which its next request is found."""
    instructions: str | None = None
    """A hash of that client's system prompt."""
    resent: bool | None = None
    """True if that client sent earlier answers back, and had not done so before."""


class ModelRequested(BaseEvent):
    """One call to a model, in enough detail to show it again."""

    type: Literal["model.requested"] = "model.requested"
    purpose: CallPurpose | None = None
    """Set, in place of `turn_id`, on a call that the ledger makes for itself."""
    call: str | None = None
    stored: Json | None = None
    """A side call of format 2 has its id, and what its API needs to fetch and continue it."""
    until: datetime | None = None
    """Until when no other process may make a call with this purpose."""
    source: RequestSource
    assembler: int
    sha256: str
    model: str | None = None
    params: str | Json | None = None
    messages: list[Reference]
    prefix: tuple[int, int, str] | None = None
    """The start, end and hash of the run of its messages that the next request should repeat."""
    masked: bool | None = None
    """True if a standing redaction has masked text in it, which the provider got as it came."""
    borrows: str | None = None
    """The conversation whose messages the ranges name, if that is the thread's source."""
    tokens: int | None = None
    anchor: tuple[int, int] | None = None
    """After an eviction: the message that later windows start at, and the budget it is for."""
    pricing: int | None = None
    """The rule by which the call finds its price. Without one, a price's name is a prefix."""
    target: str | None = None
    """Whom it is for, as `provider/model`."""
    thinking: bool | None = None
    """True if every earlier answer went back with its `reasoning_content`."""
    left_out: list[Json] | None = None
    """Runs of the branch's messages that it lacks, each with `first`, `last` and `reason`."""
    shortened: list[int] | None = None
    """The messages that it holds only in part."""
    probe: bool | None = None
    """True if it only asks whether the provider takes these messages. Its answer is not read."""

    def references(self) -> Iterator[Any]:
        """The references to its messages, and to those inside the joined ones."""
        for reference in self.messages:
            yield reference
            if isinstance(reference, dict) and "role" not in reference:
                yield from reference.get("join", ())

    def literals(self) -> Iterator[tuple[str, str | Json]]:
        """The hash and value of all that is not a stored message. A value may be only its hash."""
        if self.params is not None:
            yield self.params if isinstance(self.params, str) else digest(self.params), self.params
        for value in self.references():
            if isinstance(value, str):
                yield value, value
            elif isinstance(value, dict):
                yield digest(value) if "role" in value else str(value.get("sha256")), value

    def quotations(self) -> Iterator[Json]:
        """The references to what it quotes from other conversations."""
        for part in self.references():
            if isinstance(part, dict) and "role" not in part and "quotes" in part:
                yield part

    api: str | None = None
    """The API in whose shape it was sent, unless that is chat completions."""


class ModelFailed(BaseEvent):
    """A call that the ledger made on its own account gave nothing that could be stored."""

    type: Literal["model.failed"] = "model.failed"
    purpose: JobPurpose
    reason: str
    retry_at: datetime
    model: str | None = None
    usage: Json | None = None


class TurnDelta(BaseEvent):
    """What the model sent since the delta before."""

    type: Literal["turn.delta"] = "turn.delta"
    turn_id: str
    text: str = ""
    reasoning: str | None = None
    tool_calls: list[Json] | None = None
    other: Json | None = None
    choices: list[Json] | None = None
    seq: int | None = None
    """The number that an external turn's caller gave it."""
    carry: Json | None = None
    """What reading an external turn's chunks has left for the next delta, if that has changed."""

    @property
    def delta(self) -> Delta:
        """The fields that say something."""
        fields: Any = {name: value for name in _DELTA_FIELDS if (value := getattr(self, name))}
        delta: Delta = fields
        return delta


class TurnEnding(BaseEvent):
    """The last event of a turn. It holds the whole answer, so consumers can ignore deltas."""

    turn_id: str
    id: int | None = None
    parent: int | None = None
    message: Json | None = None
    generated: bool | None = None
    origin: str | None = None
    model: str | None = None
    usage: Json | None = None
    finish_reason: str | None = None
    choices: list[Json] | None = None
    reason: str | None = None
    error: Json | None = None
    left_out: list[Json] | None = None
    shortened: list[int] | None = None
    """These two are those of the turn's last request."""


class TurnCompleted(TurnEnding):
    """The model finished."""

    type: Literal["turn.completed"] = "turn.completed"


class TurnCancelled(TurnEnding):
    """Stopped: `requested`, `superseded`, `disconnected`, `abandoned`, `closed`, `removed`."""

    type: Literal["turn.cancelled"] = "turn.cancelled"


class TurnFailed(TurnEnding):
    """The turn broke: `provider_error`, `timeout`, `interrupted`, or another error's code."""

    type: Literal["turn.failed"] = "turn.failed"


class ResponseDeleted(BaseEvent):
    """The turn `response` can no longer be fetched or continued by the Responses API."""

    type: Literal["response.deleted"] = "response.deleted"
    response: str


class SideEvent(BaseEvent):
    """Base class of the events of a side call in format 2, which `model.requested` began."""

    call: str


class SideDelta(SideEvent):
    """What the model sent since the delta before, in the fields of a `turn.delta`."""

    type: Literal["side.delta"] = "side.delta"
    delta: Json


class SideEnded(SideEvent):
    """The last event of a side call. Its `answer` is no message of the conversation."""

    type: Literal["side.ended"] = "side.ended"
    status: Status
    answer: Json | None = None
    model: str | None = None
    usage: Json | None = None
    finish_reason: str | None = None
    choices: list[Json] | None = None
    reason: str | None = None
    error: Json | None = None
    fingerprint: str | None = None


class ThreadOpened(BaseEvent):
    """This conversation has a new thread, with the id `thread`. Custody finds threads by it."""

    type: Literal["thread.opened"] = "thread.opened"
    thread: str
    purpose: str
    history: str | None = None
    """If it came before the conversation's first question: that question's hash, as in a turn."""


class ThreadStarted(BaseEvent):
    """The first event of a thread."""

    type: Literal["thread.started"] = "thread.started"
    parent: str
    purpose: str
    side: bool | None = None
    """True if its calls are about the conversation, as for a title, and so count as chores."""
    source: str | None = None
    """The parent or other thread whose history its one call begins with, and does not copy."""
    at: int
    version: int
    """The message of the source, or else of the parent, that it follows, as of this version."""


class HeadMoved(BaseEvent):
    """The active branch now ends at message `to`; 0 is the root. No message is removed."""

    type: Literal["head.moved"] = "head.moved"
    to: int
    reason: MoveReason


class MemoryCleared(BaseEvent):
    """The model forgets every message so far. History keeps them."""

    type: Literal["memory.cleared"] = "memory.cleared"
    reason: Literal["requested", "expired", "compacted"] = "requested"


class MessagesWithdrawn(BaseEvent):
    """These messages leave the window, or with `media_refused` their attachments do."""

    type: Literal["messages.withdrawn"] = "messages.withdrawn"
    ids: list[int]
    reason: Withdrawal
    target: str | None = None
    """The model that refused them, as in `context.limited`. Other models still get them."""
    until: datetime | None = None
    """When they come back, if the refusals may have been passing faults."""


class MessagesRestored(BaseEvent):
    """These withdrawn messages are back in the window."""

    type: Literal["messages.restored"] = "messages.restored"
    ids: list[int]


class ContextLimited(BaseEvent):
    """Requests for this `target` must fit `tokens`. Without `tokens` or `until`, none holds."""

    type: Literal["context.limited"] = "context.limited"
    target: str
    """`provider/model`, and after a space the request's `max_tokens`, if it had one."""
    tokens: int | None = None
    until: datetime | None = None


class TitleSet(BaseEvent):
    """The conversation was given a title."""

    type: Literal["title.set"] = "title.set"
    title: str


class SummaryCreated(BaseEvent):
    """`text` stands for the branch from message `first` to `through`. `messages` are new in it."""

    type: Literal["summary.created"] = "summary.created"
    text: str
    first: int
    through: int
    messages: list[int]
    reading: tuple[int, int] | None = None
    """A message too long for one call, and how many of its characters `text` covers so far."""
    model: str | None = None
    usage: Json | None = None


class Fact(BaseModel):
    """Something lasting about a user, and the ids of the messages it was drawn from."""

    text: str
    sources: list[int] = []


class ProfileUpdated(BaseEvent):
    """Facts were added to the user's profile, or retracted from it."""

    type: Literal["profile.updated"] = "profile.updated"
    facts: list[Fact]
    retracts: list[str] = []
    through: int | None = None
    """The last message that the model read, if a model drew these."""
    model: str | None = None
    usage: Json | None = None


class MessagePinned(BaseEvent):
    """A message stays in the window, however old it gets."""

    type: Literal["message.pinned"] = "message.pinned"
    id: int


class MessageUnpinned(BaseEvent):
    """A message ages like any other again."""

    type: Literal["message.unpinned"] = "message.unpinned"
    id: int


class StateSet(BaseEvent):
    """State slots were given values. A null removes its slot."""

    type: Literal["state.set"] = "state.set"
    values: Json


class Forked(BaseEvent):
    """This conversation begins as a copy of the one whose key is `source`, up to message `at`."""

    type: Literal["conversation.forked"] = "conversation.forked"
    source: str
    at: int


class ConversationClosed(BaseEvent):
    """Memory has ended, and the conversation takes no more messages. History stays."""

    type: Literal["conversation.closed"] = "conversation.closed"


class ConversationRemoved(BaseEvent):
    """Its user has deleted it. Only auditors still see it, and it takes no more writes."""

    type: Literal["conversation.removed"] = "conversation.removed"


class MetadataSet(BaseEvent):
    """The application's own labels were given values. A null removes its label."""

    type: Literal["metadata.set"] = "metadata.set"
    values: Json


class ProjectSet(BaseEvent):
    """A project's settings were replaced. It is recorded on the project's own subject."""

    type: Literal["project.set"] = "project.set"
    settings: Json
    pricing: int | None = None
    """The rule by which its prices match models, as in `model.requested`."""


class ProjectDeleted(BaseEvent):
    """A project is back to the defaults. Its conversations stay."""

    type: Literal["project.deleted"] = "project.deleted"


class PriceCorrected(BaseEvent):
    """Calls that began from `since` and before `until` had this price: by default, all so far."""

    type: Literal["price.corrected"] = "price.corrected"
    model: str
    price: Json
    since: datetime | None = None
    until: datetime | None = None


class FeedbackGiven(BaseEvent):
    """Someone rated or commented on a message."""

    type: Literal["feedback.given"] = "feedback.given"
    id: int
    rating: Annotated[int, Field(ge=-100, le=100)] | None = None
    comment: Annotated[str, Field(max_length=10_000)] | None = None


class FeedbackScored(BaseEvent):
    """A message got a named score. It stands beside those of other names."""

    type: Literal["feedback.scored"] = "feedback.scored"
    id: int
    name: Annotated[str, Field(pattern=f"^{SCORE_NAME}$")]
    rating: Annotated[float, Field(ge=-100, le=100)] | None = None
    comment: Annotated[str, Field(max_length=10_000)] | None = None


class ConversationHeld(BaseEvent):
    """A notice that the conversation has come under a hold of the register."""

    type: Literal["conversation.held"] = "conversation.held"
    reason: str | None = None


class ConversationReleased(BaseEvent):
    """The last hold on the conversation is lifted."""

    type: Literal["conversation.released"] = "conversation.released"
    reason: str | None = None


class HoldEvent(BaseEvent):
    """Base class of the events about one hold of the register, whose id is `hold`."""

    hold: str


class HoldPlaced(HoldEvent):
    """A hold on a project, a user, or one conversation of both. It names people only by key."""

    type: Literal["hold.placed"] = "hold.placed"
    project: str | None = None
    user_key: str | None = None
    conversation_key: str | None = None
    reason: str | None = None
    placed_at: datetime
    placed_by: str


class HoldReleased(HoldEvent):
    """One hold is lifted. Any other stands."""

    type: Literal["hold.released"] = "hold.released"
    reason: str | None = None


class ErasureRefused(HoldEvent):
    """An erasure or a redaction had begun here, and a hold came before it could land."""

    type: Literal["erasure.refused"] = "erasure.refused"


class ConversationArchived(BaseEvent):
    """The commits of versions `first` to `through` have moved to the file with this hash."""

    type: Literal["conversation.archived"] = "conversation.archived"
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    first: int
    through: int
    location: str | None = None
    """Where the file was put, if not in the ledger's own archive."""
    attachments: dict[str, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] | None = None
    """The hash of the file that each attachment has moved to, by the attachment's hash."""

    def for_file(self, sha256: str) -> "ConversationArchived":
        """This marker, as if it named one of its attachments' files."""
        return self.model_copy(update={"sha256": sha256})


class ConversationRedacted(BaseEvent):
    """Text has left the events with these `versions`. Whoever keeps a copy must read them again."""

    type: Literal["conversation.redacted"] = "conversation.redacted"
    redaction: str
    """The id on its receipt."""
    reason: str | None = None
    versions: list[int]
    messages: list[int]
    """The ids of the messages among them."""
    source: str | None = None
    """If they are requests that had recalled the text: the key of the conversation it was in."""
    signer: str = ""
    signature: str = ""


class DailyUsage(BaseModel):
    """Sums of turns, calls and tokens for one model, from `start` to the end of that day."""

    start: datetime
    model: str | None = None
    purpose: str
    pricing: Annotated[int, Field(ge=1, le=1000)]
    counts: dict[str, int]


class ConversationErased(BaseEvent):
    """The tombstone. It names the conversation only by its key, and nothing may follow it."""

    type: Literal["conversation.erased"] = "conversation.erased"
    reason: Literal["requested", "retention", "restored"] = "requested"
    signer: str | None = None
    """The ledger's public key. Only a tombstone of release 0.1.0 has none."""
    signature: str | None = None
    usage: list[DailyUsage] | None = None
    """What the conversation leaves in the project's totals."""


AdminEventType = Literal[
    "ledger.exported",
    "ledger.read",
    "ledger.sealed",
    "ledger.backed_up",
    "ledger.restored",
    "ledger.key_rotated",
    "ledger.loss_accepted",
    "key.created",
    "key.revoked",
    "account.created",
    "account.changed",
]


class AdminEvent(BaseEvent):
    """Something done to the ledger as a whole. It holds no user id, message text or secret."""

    type: AdminEventType
    details: Json = {}


Ending = TurnCompleted | TurnCancelled | TurnFailed
Event = Annotated[
    MessageAdded
    | TurnQueued
    | TurnStarted
    | ModelRequested
    | TurnDelta
    | Ending
    | ResponseDeleted
    | SideDelta
    | SideEnded
    | ThreadOpened
    | ThreadStarted
    | HeadMoved
    | MemoryCleared
    | MessagesWithdrawn
    | MessagesRestored
    | ContextLimited
    | TitleSet
    | ModelFailed
    | SummaryCreated
    | ProfileUpdated
    | MessagePinned
    | MessageUnpinned
    | StateSet
    | Forked
    | ConversationClosed
    | ConversationRemoved
    | MetadataSet
    | ProjectSet
    | ProjectDeleted
    | PriceCorrected
    | FeedbackGiven
    | FeedbackScored
    | ConversationHeld
    | ConversationReleased
    | HoldPlaced
    | HoldReleased
    | ErasureRefused
    | ConversationArchived
    | ConversationRedacted
    | ConversationErased
    | AdminEvent,
    Field(discriminator="type"),
]

ENDINGS: dict[Status, type[Ending]] = {
    "completed": TurnCompleted,
    "cancelled": TurnCancelled,
    "failed": TurnFailed,
}
STATUS_OF: dict[str, Status] = {f"turn.{status}": status for status in ENDINGS}
"""The status that each type of ending gives its turn and its message."""


def event_classes() -> dict[str, type[BaseModel]]:
    """The class of each type of event."""
    return {
        name: kind
        for kind in get_args(get_args(Event)[0])
        for name in get_args(kind.model_fields["type"].annotation)
    }

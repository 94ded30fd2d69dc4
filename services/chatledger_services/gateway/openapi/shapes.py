"""The JSON that routes answer with, where the library has no class for it.

These types only describe. No response passes through them, and tests hold the routes to them.
"""

from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict

from chatledger.access.grant import KeyRole
from chatledger.audit.prompts import RecordedPrompt
from chatledger.domain.events import Status
from chatledger.domain.values import Json

Labels = dict[str, str | float | bool]


class Problem(TypedDict):
    """An error, as RFC 9457 has it. `code` is stable."""

    title: str
    status: int
    code: str
    detail: str
    expected: NotRequired[int]
    actual: NotRequired[int]
    conversations: NotRequired[int]


class Message(TypedDict):
    """A message in OpenAI's chat shape, with any other fields that it came with."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: NotRequired[str | list[Json] | None]
    tool_calls: NotRequired[list[Json] | None]
    tool_call_id: NotRequired[str | None]
    metadata: NotRequired[Json | None]


class Feedback(TypedDict):
    """What someone thinks of a message."""

    rating: int | None
    comment: str | None


class Score(TypedDict):
    """A named score of a message."""

    rating: float | None
    comment: str | None


class HistoryMessage(Message):
    """A message as history shows it."""

    id: int
    status: Literal["streaming"] | Status
    created_at: datetime
    turn_id: NotRequired[str]
    finish_reason: NotRequired[str]
    parent_id: NotRequired[int]
    siblings: NotRequired[list[int]]
    feedback: NotRequired[Feedback]
    scores: NotRequired[dict[str, Score]]


class Conversation(TypedDict):
    """A conversation as a whole. A browser token is not shown `held` or `metadata`."""

    id: str
    user: str
    project: str
    session: str
    title: str | None
    preview: str | None
    version: int
    message_count: int
    open_turns: int
    closed: bool
    removed: bool
    held: NotRequired[bool]
    metadata: NotRequired[Labels]
    damage: NotRequired[str]
    created_at: datetime
    updated_at: datetime


class SearchHit(TypedDict):
    """A message that matches. A highlight is a start and an end in `snippet`, in code points."""

    conversation: str
    title: str | None
    message_id: int
    version: int
    role: str
    created_at: datetime
    snippet: str
    highlights: list[list[int]]


class Written(TypedDict):
    """The conversation's version after a write."""

    version: int


class Switched(TypedDict):
    """The last message of the branch that is now active."""

    head: int


class Popped(TypedDict):
    """The message that left the active branch, if there was one."""

    message: Message | None


class Forked(TypedDict):
    """The id of the copy."""

    conversation: str


class Slots(TypedDict):
    """A conversation's state."""

    values: Json


class Metadata(TypedDict):
    """An application's own labels of a conversation."""

    values: Labels


class LeftOut(TypedDict):
    """A run of remembered messages that a request lacks."""

    first: int
    last: int
    reason: str


class _Omissions(TypedDict):
    left_out: list[LeftOut]
    shortened: list[int]


class Window(_Omissions):
    """What the model would get."""

    messages: list[Message]
    tokens: int
    version: int


class TurnOutcome(_Omissions):
    """How a turn ended."""

    turn_id: str
    status: Status
    version: int
    message: Message | None
    reason: str | None
    error: Json | None
    usage: Json | None
    finish_reason: str | None


class ExternalStart(_Omissions):
    """A turn whose model the caller runs, and the messages to send it."""

    turn_id: str
    messages: list[Message]
    lease_seconds: float


class DeltaRecorded(TypedDict):
    """The piece that the log now holds."""

    seq: int


class Cancelled(TypedDict):
    """The turn that was cancelled, if one was open."""

    cancelled: bool
    turn_id: str | None


class UiHistoryMessage(TypedDict):
    """A `UIMessage` of the Vercel AI SDK."""

    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[Json]
    metadata: NotRequired[Any]


class Replay(TypedDict):
    """What the user saw at a version, and the latest request to a model up to then."""

    version: int
    messages: list[HistoryMessage]
    request: RecordedPrompt | None


class Turn(TypedDict):
    """A turn, with its timings, tokens and cost."""

    turn_id: str
    version: int
    status: Literal["queued", "streaming"] | Status
    reason: str | None
    model: str | None
    created_at: datetime
    first_token_ms: int | None
    duration_ms: int | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    cost: float | None
    unpriced_calls: int | None


class UsageTotals(TypedDict):
    """Turns, outcomes, tokens and cost."""

    turns: int
    completed: int
    cancelled: int
    failed: int
    timeouts: int
    calls: int
    unpriced_calls: int
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    first_token_ms: float | None
    cost: float | None
    chore_cost: float | None


class UsageGroup(UsageTotals):
    """The totals of one value of `group_by`, which stands under that name."""

    project: NotRequired[str | None]
    model: NotRequired[str | None]
    user: NotRequired[str | None]


class UsageBucket(UsageGroup):
    """The totals of an hour or a day."""

    start: datetime


class Usage(TypedDict):
    """Usage over time."""

    items: list[UsageBucket]
    totals: UsageTotals
    groups: NotRequired[list[UsageGroup]]


class RecallHit(TypedDict):
    """A past message that bears on a query."""

    conversation: str
    id: int
    role: Literal["user", "assistant"]
    content: str
    score: float
    created_at: datetime


class Fact(TypedDict):
    """A lasting fact about a user. One that a person gave has no conversation."""

    id: str
    text: str
    conversation: str | None
    sources: list[int]
    created_at: datetime


class Hold(TypedDict):
    """An entry in the register of holds."""

    id: str
    scope: Literal["conversation", "user", "project"]
    project: str | None
    user: str | None
    user_key: str | None
    conversation: str | None
    conversation_key: str | None
    reason: str | None
    placed_at: datetime
    placed_by: str
    released_at: datetime | None
    released_by: str | None
    release_reason: str | None


class PlacedHold(Hold):
    """A new hold, with how many conversations it covers."""

    conversations: int
    newly_held: int


class Released(TypedDict):
    """How many conversations are left with no hold."""

    released: int


class Key(TypedDict):
    """An API key. Null `projects` are all of them."""

    id: str
    name: str
    roles: list[KeyRole]
    projects: list[str] | None
    created_at: datetime


class ListedKey(Key):
    """A key, with its last use to within ten minutes."""

    last_used_at: datetime | None


class NewKey(Key):
    """A key with its secret, which is never shown again."""

    key: str


class Token(TypedDict):
    """A browser token."""

    token: str
    expires_at: datetime


class Visit(Token):
    """A browser token, and whom it is for."""

    user: str
    project: str


class Session(TypedDict):
    """Who is logged in."""

    kind: str
    name: str | None
    roles: list[str]
    projects: list[str] | None
    csrf: str | None
    registration: bool


class Health(TypedDict):
    """The answer to a probe."""

    status: Literal["ok", "ready"]


class LogStatus(TypedDict):
    """The log's layout and size."""

    epoch: str
    partitions: int
    commits: int


class DiskStatus(TypedDict):
    """What the log stores, and the room left for new turns, which is null with no known limit."""

    used_bytes: int
    free_bytes: int | None


class ViewStatus(TypedDict):
    """`lag` is the commits that a view has yet to take in."""

    generation: int
    lag: int


class StoppedConversation(TypedDict):
    """A conversation at which a view has stopped."""

    conversation: str | None
    subject: str
    seq: int
    cause: str


class JobStatus(TypedDict):
    """How a maintenance job last went."""

    last_success: datetime | None
    last_error: Json | None
    failing: bool


class LedgerStatus(TypedDict):
    """How the ledger is doing. What an outage keeps from being read is null."""

    healthy: bool
    log: LogStatus | None
    disk: DiskStatus | None
    encrypted: bool | None
    views: dict[str, ViewStatus]
    unserved: dict[str, list[int]]
    open_turns: int | None
    quarantine: list[StoppedConversation]
    jobs: dict[str, JobStatus]
    problems: list[str]


class OpenAIError(TypedDict):
    """An error in OpenAI's shape, which may be the provider's own."""

    error: Json


class ChatChoice(TypedDict):
    """One answer."""

    index: int
    message: Message
    finish_reason: str | None


class ChatCompletion(TypedDict):
    """The provider's completion."""

    id: str
    model: str
    choices: list[ChatChoice]
    usage: NotRequired[Json | None]


class Embedding(TypedDict):
    """One input's vector: numbers, or base64 if that was asked for."""

    index: int
    embedding: list[float] | str


class Embeddings(TypedDict):
    """The provider's vectors."""

    data: list[Embedding]


class Model(TypedDict):
    """A model, as its provider lists it."""

    id: str


class ModelList(TypedDict):
    """A provider's models."""

    object: Literal["list"]
    data: list[Model]


class Item(TypedDict):
    """An item of the Responses API, with the fields of its `type`."""

    type: str
    id: NotRequired[str]


class ItemList(TypedDict):
    """A page of items. Pass `last_id` as `after` to get those after them."""

    object: Literal["list"]
    data: list[Item]
    first_id: str | None
    last_id: str | None
    has_more: bool


class ModelResponse(TypedDict):
    """A response, as the Open Responses specification has it."""

    id: str
    object: Literal["response"]
    status: str
    model: str
    output: list[Item]
    usage: NotRequired[Json | None]


class Compaction(TypedDict):
    """Items that can take the place of a conversation."""

    id: str
    output: list[Item]


class OpenAIConversation(TypedDict):
    """A conversation, as the Conversations API shows it."""

    id: str
    object: Literal["conversation"]
    created_at: int
    metadata: Labels


class Deleted(TypedDict):
    """What can no longer be fetched."""

    id: str
    object: str
    deleted: bool


class AnthropicError(TypedDict):
    """An error in Anthropic's shape, which may be the provider's own."""

    type: Literal["error"]
    error: Json


class AnthropicMessage(TypedDict):
    """The provider's answer."""

    id: str
    role: Literal["assistant"]
    model: str
    content: list[Json]
    stop_reason: str | None
    usage: Json


class TokenCount(TypedDict):
    """The provider's count of a request's tokens."""

    input_tokens: int


OPEN: tuple[Any, ...] = (
    *(Message, HistoryMessage, OpenAIError, ChatChoice, ChatCompletion, Model),
    *(Item, ModelResponse, Compaction, AnthropicError, AnthropicMessage, TokenCount),
    *(Embedding, Embeddings),
)
"""A client or a provider may add fields to these."""

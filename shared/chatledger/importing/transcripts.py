"""What every format's reader uses to build a transcript: its session, messages and tree."""

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from chatledger.domain.ids import session_id
from chatledger.domain.transcripts import SOURCE_USER, Node, Transcript
from chatledger.domain.values import Json, canonical, digest
from chatledger.errors import InvalidInput


def call_id(*place: object) -> str:
    """An id made from the call's place in its source, so that every run gives the same one."""
    return f"call_{digest(place)[:24]}"


def tool_call(identifier: str, name: str, arguments: object) -> Json:
    """One item of an assistant message's `tool_calls`."""
    # Providers refuse a history whose function names hold other characters, as "web.run" does.
    function = {"name": re.sub(r"[^\w-]", "_", name), "arguments": as_text(arguments)}
    return {"id": identifier, "type": "function", "function": function}


def tool_result(identifier: str, content: object) -> Json:
    """The message that answers a call."""
    return {"role": "tool", "tool_call_id": identifier, "content": as_text(content)}


def as_text(value: object) -> str:
    """Text as it is, and any other value as canonical JSON."""
    return value if isinstance(value, str) else canonical(value).decode()


_BLANKS: tuple[Any, ...] = (None, "", [], {})

BOOKKEEPING = "bookkeeping fields of the exporting app"
EMPTY_MESSAGES = "empty messages"
FILE_CONTENTS = "contents of attached files and images"


def _in_utc(time: datetime | None) -> datetime | None:
    try:
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC) if time else None
    except OverflowError:
        raise ValueError("the time is out of range") from None


Time = Annotated[
    datetime | None, BeforeValidator(lambda value: value or None), AfterValidator(_in_utc)
]
"""ISO 8601, or seconds or milliseconds since 1970. UTC unless it says otherwise."""


class ExportModel(BaseModel):
    """The fields that a reader uses. Exports gain fields without notice, so others may follow."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    @property
    def others(self) -> Json:
        """The fields that the model does not name, but for the empty ones."""
        return filled(self.model_extra or {})

    def count_others(self, left_out: Counter[str]) -> None:
        """Count each field that nothing reads, under its own name."""
        left_out.update(f"field {name!r:.60}" for name in self.others)


class ImportRecord(ExportModel):
    """A conversation in a file that anyone may have written."""

    id: Any = None
    user: Any = Field(default=None, validation_alias=AliasChoices("user", "user_id"))
    created_at: Time = None

    def attributed(self, first: Json) -> Json:
        """Its first message, marked with the user that the record names."""
        user = self.user if isinstance(self.user, str | None) else canonical(self.user).decode()
        can_hold = isinstance(first.get("metadata", {}), dict)
        return with_metadata(first, {SOURCE_USER: user}) if can_hold else first


def filled(fields: Json) -> Json:
    """Without blanks, which one export spells as null and the next omits."""
    return {name: value for name, value in fields.items() if value or value not in _BLANKS}


def with_metadata(message: Json, metadata: Json) -> Json:
    """The message, with those values of `metadata` that are not empty."""
    kept = filled(metadata)
    return {**message, "metadata": message.get("metadata", {}) | kept} if kept else message


class SessionNamer:
    """Names the session of each of a file's records, the same in every run."""

    def __init__(self) -> None:
        # A nameless database spills to a temporary file, so millions of records cost no memory.
        # A reader may be advanced from a pool of threads, one at a time.
        self._seen = sqlite3.connect("", check_same_thread=False)
        self._seen.execute("CREATE TABLE seen (hash TEXT PRIMARY KEY, times INT) WITHOUT ROWID")

    def close(self) -> None:
        """Close the table of records seen."""
        self._seen.close()

    def exact(self, given: object, record: Json) -> str:
        """The id itself, which its author chose and can correct."""
        if given is None:
            return self._by_content(record)
        if type(given) not in (str, int):
            raise InvalidInput(f"the id {given!r:.60} is neither a string nor an integer")
        return session_id(str(given))

    def adapted(self, given: object, record: Json) -> str:
        """The id that another tool chose, or its hash if a session cannot be spelled so."""
        if given in (None, ""):
            return self._by_content(record)
        with suppress(InvalidInput):
            if (session := self.exact(given, record)) == str(given):
                return session
        return f"id-{digest(given)[:22]}"

    def _by_content(self, record: Json) -> str:
        content = digest(record)[:22]
        upsert = "INSERT INTO seen VALUES (?, 1) ON CONFLICT (hash) DO UPDATE SET times = times + 1"
        self._seen.execute(upsert, [content])
        (times,) = self._seen.execute("SELECT times FROM seen WHERE hash = ?", [content]).fetchone()
        return f"record-{content}-{times}"


class _Dated(ExportModel):
    created_at: Time


def extend(
    nodes: list[Node], parent: int | None, messages: Iterable[Json], time: datetime | None = None
) -> int | None:
    """Hang a run of messages from `parent`, and return the index at which the run ends."""
    for message in messages:
        nodes.append(Node(message, parent, time))
        parent = len(nodes) - 1
    return parent


def extend_dated(
    nodes: list[Node], parent: int | None, messages: list[Json], start: datetime | None
) -> int | None:
    """Like `extend`, for messages that may have a `created_at`. Others take the one before."""
    times = [_time_of(message) for message in messages]
    time = (None if parent is None else nodes[parent].created_at) or start
    time = time or next(filter(None, times), None)
    for message, own in zip(messages, times, strict=True):
        nodes.append(Node(message, parent, time := own or time))
        parent = len(nodes) - 1
    return parent


def _time_of(message: Json) -> datetime | None:
    """A ShareGPT turn's own fields are in its metadata."""
    fields = message if "created_at" in message else message.get("metadata")
    is_dated = type(fields) is dict and "created_at" in fields
    return _Dated.model_validate(fields).created_at if is_dated else None


def parents_first(parents: Mapping[str, str | None], left_out: Counter[str]) -> list[str]:
    """The keys, each after its parent. One whose parent is absent starts a branch of its own."""
    children: defaultdict[str | None, list[str]] = defaultdict(list)
    for key, parent in parents.items():
        children[parent if parent in parents else None].append(key)
    left_out["links to absent messages"] += sum(1 for key in children[None] if parents[key])
    order, stack = [], children[None][::-1]
    while stack:
        order.append(stack.pop())
        stack.extend(reversed(children[order[-1]]))
    if len(order) < len(parents):
        raise InvalidInput("the messages' parents form a loop")
    return order


def transcript(
    session: str, nodes: list[Node], head: int | None, title: str | None
) -> Transcript | None:
    """None if there is no message. Without a head, the branch written last is the active one."""
    if not nodes:
        return None
    return Transcript(session, nodes, _latest_leaf(nodes) if head is None else head, title or None)


def _latest_leaf(nodes: list[Node]) -> int:
    def recency(index: int) -> tuple[float, int]:
        time = nodes[index].created_at
        return (time.timestamp() if time else 0, index)

    return max(set(range(len(nodes))) - {node.parent for node in nodes}, key=recency)

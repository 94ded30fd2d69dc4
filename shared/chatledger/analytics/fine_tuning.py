"""Whole conversations in the chat fine-tuning shape, chosen by score or metadata."""

import operator
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, select

from chatledger.analytics.tables import ExportTable
from chatledger.domain.events import STATUS_OF
from chatledger.domain.ids import SCORE_NAME, UNNAMED_SCORE
from chatledger.domain.messages import has_content
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.tree import branch_ranges
from chatledger.domain.values import Json, digest
from chatledger.errors import InvalidInput
from chatledger.log.encryption import Keyring
from chatledger.views.history.queries import ConversationQuery
from chatledger.views.history.view import read_forks
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.tables import conversations, feedback, scores

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_BOUND = re.compile(rf" *({SCORE_NAME}) *([<>]=?|=) *(-?[0-9]*\.?[0-9]+) *").fullmatch
_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal")

Branch = list[tuple[int, int]]


class ScoreBound(NamedTuple):
    """A condition on a score, such as `accuracy>=0.8`."""

    name: str
    comparison: str
    value: float

    @classmethod
    def parse(cls, text: str) -> "ScoreBound":
        """Read a name, a comparison and a number."""
        if not (found := _BOUND(text)):
            raise InvalidInput(f"give a score as in accuracy>=0.8 or rating>0, not {text[:80]!r}")
        return cls(found[1], found[2], float(found[3]))

    def choose(self, sql: Connection, generation: int, branches: dict[str, Branch]) -> set[str]:
        """The keys of the branches that have this score, and never one outside the bound."""
        given = feedback if self.name == UNNAMED_SCORE else scores
        query = select(*given.c["conversation_key", "message_id", "rating"])
        query = query.where(given.c.generation == generation, given.c.rating.is_not(None))
        met = defaultdict[str, list[bool]](list)
        for key, number, rating in sql.execute(
            query if given is feedback else query.filter_by(name=self.name)
        ):
            if _is_on(branches.get(key, []), number):
                met[key].append(_COMPARISONS[self.comparison](rating, self.value))
        return {key for key, each in met.items() if all(each)}


def active_branches(
    sql: Connection,
    generation: int,
    query: ConversationQuery,
    keys: Sequence[str] | None,
    bounds: Sequence[ScoreBound],
    keyring: Keyring | None,
) -> dict[str, Branch]:
    """The active branch of each conversation that is chosen among `keys`, in order of id."""
    c = conversations.c
    chosen = select(c.conversation, c.conversation_key, c.forks, c.head_id).where(
        c.generation == generation, c.head_id > 0, *query.conditions(sql, generation, keyring)
    )
    if keys is not None:
        chosen = chosen.where(c.conversation_key.in_(keys))
    rows = sorted(sql.execute(chosen).all())
    branches = {key: branch_ranges(read_forks(forks), head) for _, key, forks, head in rows}
    for bound in bounds:
        branches = {key: branches[key] for key in bound.choose(sql, generation, branches)}
    return {name: branches[key] for name, key, *_ in rows if key in branches}


@dataclass(slots=True)
class _Example:
    """The conversation that is being read."""

    conversation: str
    messages: list[Json] = field(default_factory=list)
    offered: dict[str, list[Json]] = field(default_factory=dict)
    """The tools of each request's params, by their hash, which later requests give instead."""
    tools: dict[str, Json] = field(default_factory=dict)
    pending: list[Json] = field(default_factory=list)


class Conversations(ExportTable):
    """Takes the events of one conversation after another. `branches` says which messages count."""

    def __init__(self) -> None:
        self.types = ("message.added", "model.requested", *STATUS_OF)
        self.columns = {"id": "text", "messages": "json", "tools": "json"}
        self.branches: dict[str, Branch] = {}
        self._example = _Example("")

    async def rows(self, events: Sequence[RecordedEvent]) -> list[Row]:
        return [row for event in events if (row := self._take(event))]

    def _take(self, event: RecordedEvent) -> Row | None:
        if self._example.conversation != event.conversation:
            self._example = _Example(event.conversation)
        example, data, branch = self._example, event.data, self.branches[event.conversation]
        if event.type == "model.requested" and event.turn_id:
            if isinstance(params := data.get("params"), dict):
                example.offered[params := digest(params)] = _functions(data["params"])
            example.pending = example.offered.get(params or "", [])
        if data.get("message") and _is_on(branch, data["id"]):
            message = _trainable(data["message"], event)
            if message["role"] == "assistant":
                example.tools |= {tool["function"]["name"]: tool for tool in example.pending}
            if message["role"] != "assistant" or has_content(message):
                example.messages.append(message)
            if data["id"] == branch[-1][1]:
                return _row(example)
        return None


def _is_on(branch: Branch, message_id: int) -> bool:
    return any(first <= message_id <= last for first, last in branch)


def _functions(params: Json) -> list[Json]:
    """A request's function tools in the chat shape, whichever API it was for."""
    tools, found = params.get("tools"), []
    for tool in tools if isinstance(tools, list) else ():
        own = tool.get("function", tool) if isinstance(tool, dict) else None
        is_function = isinstance(own, dict) and tool.get("type") in (None, "function", "custom")
        if own and is_function and isinstance(own.get("name"), str):
            own = {"parameters": own.get("input_schema")} | own
            names = ("name", "description", "parameters", "strict")
            function = {name: own[name] for name in names if own.get(name) is not None}
            found.append({"type": "function", "function": function})
    return found


def _trainable(message: Json, event: RecordedEvent) -> Json:
    """An answer that was cut short stays as context, with a weight of 0."""
    kept = {name: message[name] for name in _FIELDS if message.get(name) not in (None, [])}
    is_cut = event.status in ("cancelled", "failed") or event.data.get("finish_reason") == "length"
    return kept | ({"weight": 0} if is_cut or message.get("weight") == 0 else {})


def _row(example: _Example) -> Row | None:
    """It ends with its last whole answer. Without one there is nothing to learn."""
    said = example.messages
    while said and (said[-1]["role"] != "assistant" or "weight" in said[-1]):
        said.pop()
    tools = {"tools": [*example.tools.values()]} if example.tools else {}
    return {"id": example.conversation, "messages": said, **tools} if said else None

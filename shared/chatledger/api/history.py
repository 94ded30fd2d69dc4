"""A conversation's product history: the view's rows, and the answer that is still streaming."""

import asyncio
from dataclasses import dataclass

from chatledger.core import Core
from chatledger.domain.attachments import Attachment, attachment_of, linked, part_with_data
from chatledger.domain.deltas import as_message
from chatledger.domain.evolve import entry_of
from chatledger.domain.ids import ConversationId
from chatledger.domain.messages import HistoryLabels, HistoryMessage, labelled
from chatledger.domain.state import Conversation
from chatledger.domain.tree import children
from chatledger.domain.values import Json, clone, decode, encode
from chatledger.errors import Conflict, NotFound
from chatledger.views.history.queries import MessageQuery
from chatledger.views.pages import Page
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import message_value, time_text, time_value

_PAGE_BYTES = 64 * 2**20
_SIBLINGS_AT_ONCE = 500


@dataclass(frozen=True, slots=True)
class HistoryReader:
    """Reads one conversation's history."""

    _core: Core
    _conversation: ConversationId

    async def page(self, query: MessageQuery, *, links: bool) -> Page[HistoryMessage]:
        """One page of messages. A page of very large ones ends early."""
        while True:
            found = await self._core.views.messages(self._conversation, query)
            if found is None:
                return Page([])
            summary, rows = found
            if not summary["open_turns"]:
                break
            state = await self._core.loader.state(self._conversation)
            if (state.last_id, state.head) == (summary["message_count"], summary["head_id"]):
                rows = _with_draft(rows, state, query)
                break
        items, size = [], 0
        for row in rows[: query.limit]:
            if "message" not in row:
                conversation, message = self._conversation, await self._message(row)
                if links:
                    row["message"] = linked(message, str(conversation), row["id"])
                else:
                    row["message"] = await self._core.loader.with_attachments(conversation, message)
            items.append(_item(row, summary, query))
            size += len(encode(row["message"]))
            if size > _PAGE_BYTES:
                break
        return Page(items, str(items[-1]["id"]) if len(rows) > len(items) else None)

    async def attachment(self, message_id: int, index: int) -> Attachment:
        """One part of one message. No other attachment is read."""
        found = await self._core.views.messages(self._conversation, _only(message_id))
        for row in found[1][:1] if found else ():
            message = await self._message(row)
            if row["id"] == message_id and (part := part_with_data(message, index)):
                whole = await self._core.loader.with_attachments(self._conversation, part)
                return await asyncio.to_thread(attachment_of, whole)
        raise NotFound(f"{self._conversation} has no attachment {index} in message {message_id}")

    async def siblings(self, message_id: int, *, links: bool) -> list[HistoryMessage]:
        """The messages that have the same parent as this one, itself included."""
        found = (await self.page(_only(message_id), links=links)).items
        if not found or found[0]["id"] != message_id:
            raise NotFound(f"{self._conversation} has no message {message_id}")
        wanted, siblings = found[0].get("siblings", []), list[HistoryMessage]()
        while rest := wanted[len(siblings) :]:
            query = MessageQuery(_SIBLINGS_AT_ONCE, None, "asc", None, None, "all", rest)
            if not (items := (await self.page(query, links=links)).items):
                raise NotFound(f"{self._conversation} has no message {rest[0]}")
            siblings += items
        return siblings or found

    async def _message(self, row: Row) -> Json:
        """A row's message. One too large for a row is read from the log."""
        if row["body"] is not None:
            return message_value(row["role"], row["text"], row["body"])
        log, version = self._core.log, row["version"]
        async for commit in log.read_versions(log.address(self._conversation), version, version):
            if not commit.is_tombstone and (
                entry := entry_of(commit.events[version - commit.first_version])
            ):
                return entry.message
        raise Conflict(f"the log no longer holds message {row['id']} of {self._conversation}")


def _only(message_id: int) -> MessageQuery:
    return MessageQuery(1, str(max(message_id - 1, 0)), "asc", None, None, "all")


def _with_draft(rows: list[Row], state: Conversation, query: MessageQuery) -> list[Row]:
    turn, (since, until) = state.running, query.period()
    if turn is None or not turn.draft or state.updated_at is None:
        return rows
    draft: Row = {
        "id": state.last_id + 1,
        "parent_id": state.head,
        "turn_id": turn.id,
        "status": "streaming",
        "created_at": time_value(state.updated_at),
        "message": clone(as_message(turn.draft)),
    }
    wanted = draft["id"] in query.ids() and since <= draft["created_at"] < until
    if not wanted or query.only or isinstance(query.branch, int):
        return rows
    return [*rows, draft] if query.order == "asc" else [draft, *rows]


def _item(row: Row, summary: Row, query: MessageQuery) -> HistoryMessage:
    time = time_text(row["created_at"])
    ours = HistoryLabels(id=row["id"], status=row["status"], created_at=time)
    for name in ("turn_id", "finish_reason"):
        if row.get(name) is not None:
            ours[name] = row[name]
    if row.get("choices") is not None:
        ours["choices"] = decode(row["choices"])
    if row.get("rating") is not None or row.get("comment") is not None:
        ours["feedback"] = {"rating": row["rating"], "comment": row["comment"]}
    if "scores" in row:
        ours["scores"] = row["scores"]
    if query.branch == "all":
        ours["parent_id"] = row["parent_id"]
    if forks := summary["forks"]:
        siblings = children(forks, summary["message_count"], row["parent_id"])
        if len(siblings) > 1:
            ours["siblings"] = siblings
    return labelled(row["message"], ours)

"""A `Session` for the OpenAI Agents SDK, stored in a conversation."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

from agents import SessionSettings, TResponseInputItem
from agents.memory.session import SessionABC, await_session_mutation
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit
from agents.run import CallModelData, ModelInputData

from chatledger.api.chat import Chat
from chatledger.api.internals import parts_of
from chatledger.api.sync.handles import LoopRunner, SyncChat
from chatledger.domain.commands.agent_session import (
    AddSessionItems,
    PopSessionItem,
    latest_items,
    window_items,
)
from chatledger.domain.memory import undeleted
from chatledger.domain.prompt.quotes import quotations_among, without_quotations
from chatledger.domain.values import Json, storable
from chatledger.domain.wire.responses import messages_of
from chatledger.errors import InvalidInput

Answer = TypeVar("Answer")
Items = list[TResponseInputItem]


class LedgerSession(SessionABC):
    """`Runner.run(agent, "Hi", session=LedgerSession(chat))`. Any thread or loop may call it.

    Items come back as they went in. An answer that the proxy recorded is not added again.
    What is popped, cleared or compacted leaves the session, and stays in the log.
    """

    def __init__(
        self, chat: Chat | SyncChat, session_settings: SessionSettings | Json | None = None
    ) -> None:
        self.session_id = chat.id
        self.session_settings = coerce_session_settings(session_settings or {})
        self._runner: LoopRunner[Chat] = LoopRunner(chat)

    async def get_items(self, limit: int | None = None) -> Items:
        """The window under the project's policy. With a `limit`, the latest items as stored."""
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is None:
            return cast(Items, await self._runner.call(_window))
        most = None if limit < 0 else limit  # As in SQLite.
        return cast(Items, await self._runner.call(lambda chat: _latest(chat, most)))

    async def add_items(self, items: Items) -> None:
        """Add all of the items, or none."""
        if copies := _checked(items):
            await self._write(lambda chat: _add(chat, copies))

    async def pop_item(self) -> TResponseInputItem | None:
        """Take out the newest item, and return it."""
        return cast(TResponseInputItem | None, await self._write(_pop))

    async def clear_session(self) -> None:
        """Forget every item. History keeps them."""
        await self._write(lambda chat: chat.clear())

    async def recall(self, call: CallModelData[Any]) -> ModelInputData:
        """A `call_model_input_filter` that recalls for the new question.

        The SDK reads a session before it shows it that question.
        """
        items = without_quotations(cast(list[Json], call.model_data.input))
        if asked := [at for at, item in enumerate(items) if item.get("role") == "user"]:
            question = messages_of([items[asked[-1]]])
            window = await self._runner.call(lambda chat: _window(chat, question))
            for at in quotations_among(window):
                items[asked[-1] : asked[-1]] = window[at : at + 2]
        return ModelInputData(cast(Items, items), call.model_data.instructions)

    async def _atomic_replace_items(self, items: Items) -> bool:
        """The SDK's compaction calls this, where a session has it, in place of clear and add."""
        copies = _checked(items)
        await self._write(lambda chat: _add(chat, copies, replaces=True))
        return True

    async def _write(self, write: Callable[[Chat], Awaitable[Answer]]) -> Answer:
        return await await_session_mutation(self._runner.call(write))


async def _window(chat: Chat, question: Sequence[Json] = ()) -> list[Json]:
    """What the project's policy gives a model. Recall is for `question`, or the last stored."""
    parts, conversation = parts_of(chat), chat.conversation
    project = await parts.projects.get(conversation.project)
    quotes = await parts.turns.quotes(conversation, project, list(question), None)
    prompt = parts.projects.prompt(project, system_prompt="", quotes=quotes)
    items = window_items(await parts.loader.state(conversation), prompt, datetime.now(UTC))
    return await parts.loader.with_attachments(conversation, items)


async def _latest(chat: Chat, most: int | None) -> list[Json]:
    """The last `most` items since memory was cleared, or all, whatever the policy."""
    loader = parts_of(chat).loader
    memory = (await loader.state(chat.conversation)).memory
    held = memory.recent if memory.truncated else memory.entries
    items = latest_items(undeleted(memory, held), most)
    if memory.truncated and len(items) != most:
        state = await loader.whole_state(chat.conversation)
        path, cleared = state.path_to(state.head), state.memory.cleared_through
        items = latest_items([each for each in undeleted(memory, path) if each.id > cleared], most)
    return await loader.with_attachments(chat.conversation, items)


async def _add(chat: Chat, items: Sequence[Json], *, replaces: bool = False) -> None:
    """Add all of the items, or none. With `replaces`, the model forgets all before them."""
    parts, conversation = parts_of(chat), chat.conversation
    project = await parts.projects.get(conversation.project)
    command = AddSessionItems(items, project, replaces)
    await parts.turns.execute(conversation, command, chat.actor)
    parts.jobs.schedule(conversation, project)


async def _pop(chat: Chat) -> Json | None:
    parts = parts_of(chat)
    item = await parts.turns.execute(chat.conversation, PopSessionItem(), chat.actor)
    return await parts.loader.with_attachments(chat.conversation, item)


def _checked(items: Items) -> list[Json]:
    copies: list[Json] = storable(list(items), "an item")
    if not all(isinstance(item, dict) for item in copies):
        raise InvalidInput("every item of a session must be an object")
    return copies

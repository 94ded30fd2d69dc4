"""A `Session` for the OpenAI Agents SDK, stored in a conversation."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from agents import SessionSettings, TResponseInputItem
from agents.memory.session import SessionABC, await_session_mutation
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit
from agents.run import CallModelData, ModelInputData

from chatledger.api.agent_session import AgentSession
from chatledger.api.chat import Chat
from chatledger.api.sync import SyncChat
from chatledger.api.sync.handles import LoopRunner
from chatledger.domain.prompt.quotes import quotations_among, without_quotations
from chatledger.domain.values import Json, storable
from chatledger.domain.wire.responses import messages_of
from chatledger.errors import InvalidInput

Answer = TypeVar("Answer")
Items = list[TResponseInputItem]


class LedgerSession(SessionABC):
    """`Runner.run(agent, "Hi", session=LedgerSession(chat))`. Any thread or loop may call it.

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
            return cast(Items, await self._runner.call(lambda chat: AgentSession(chat).window()))
        most = None if limit < 0 else limit  # As in SQLite.
        return cast(Items, await self._runner.call(lambda chat: AgentSession(chat).latest(most)))

    async def add_items(self, items: Items) -> None:
        """Add all of the items, or none."""
        if copies := _checked(items):
            await self._write(lambda chat: AgentSession(chat).add(copies))

    async def pop_item(self) -> TResponseInputItem | None:
        """Take out the newest item, and return it."""
        item = await self._write(lambda chat: AgentSession(chat).pop())
        return cast(TResponseInputItem | None, item)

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
            window = await self._runner.call(lambda chat: AgentSession(chat).window(question))
            for at in quotations_among(window):
                items[asked[-1] : asked[-1]] = window[at : at + 2]
        return ModelInputData(cast(Items, items), call.model_data.instructions)

    async def _atomic_replace_items(self, items: Items) -> bool:
        """The SDK's compaction calls this, where a session has it, in place of clear and add."""
        copies = _checked(items)
        await self._write(lambda chat: AgentSession(chat).add(copies, replaces=True))
        return True

    async def _write(self, write: Callable[[Chat], Awaitable[Answer]]) -> Answer:
        return await await_session_mutation(self._runner.call(write))


def _checked(items: Items) -> list[Json]:
    copies: list[Json] = storable(list(items), "an item")
    if not all(isinstance(item, dict) for item in copies):
        raise InvalidInput("every item of a session must be an object")
    return copies

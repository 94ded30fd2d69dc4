"""A conversation's memory as an agent framework's session, in items of the Responses API."""

from collections.abc import Sequence
from datetime import UTC, datetime

from chatledger.api.chat import Chat
from chatledger.api.internals import parts_of
from chatledger.domain.commands.agent_session import (
    AddSessionItems,
    PopSessionItem,
    latest_items,
    window_items,
)
from chatledger.domain.values import Json


class AgentSession:
    """Items come back as they went in. An answer that the proxy recorded is not added again."""

    def __init__(self, chat: Chat) -> None:
        self._parts = parts_of(chat)
        self._conversation = chat.conversation
        self._actor = chat.actor

    async def window(self, question: Sequence[Json] = ()) -> list[Json]:
        """What the project's policy gives a model. Recall is for `question`, or the last stored."""
        parts, conversation = self._parts, self._conversation
        project = await parts.projects.get(conversation.project)
        quotes = await parts.turns.quotes(conversation, project, list(question), None)
        prompt = parts.projects.prompt(project, system_prompt="", quotes=quotes)
        items = window_items(await parts.loader.state(conversation), prompt, datetime.now(UTC))
        return await parts.loader.with_attachments(conversation, items)

    async def latest(self, most: int | None) -> list[Json]:
        """The last `most` items since memory was cleared, or all, whatever the policy."""
        loader = self._parts.loader
        memory = (await loader.state(self._conversation)).memory
        items = latest_items(memory.recent if memory.truncated else memory.entries, most)
        if memory.truncated and len(items) != most:
            state = await loader.whole_state(self._conversation)
            path, cleared = state.path_to(state.head), state.memory.cleared_through
            items = latest_items([entry for entry in path if entry.id > cleared], most)
        return await loader.with_attachments(self._conversation, items)

    async def add(self, items: Sequence[Json], *, replaces: bool = False) -> None:
        """Add all of the items, or none. With `replaces`, the model forgets all before them."""
        parts, conversation = self._parts, self._conversation
        project = await parts.projects.get(conversation.project)
        command = AddSessionItems(items, project, replaces)
        await parts.turns.execute(conversation, command, self._actor)
        parts.jobs.schedule(conversation, project)

    async def pop(self) -> Json | None:
        """Take out the newest item, and return it."""
        item = await self._parts.turns.execute(self._conversation, PopSessionItem(), self._actor)
        return await self._parts.loader.with_attachments(self._conversation, item)

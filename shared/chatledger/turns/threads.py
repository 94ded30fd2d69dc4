"""Threads: the conversations that run beside one, for its sub-agents, side calls and so on.

A thread has its own subject, so it waits for no turn of its parent. Its parent names it before its
first commit, so custody can find every thread from the parent's own events.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from chatledger.domain.clients import TITLE
from chatledger.domain.commands.application import Remove
from chatledger.domain.commands.end_turn import Close
from chatledger.domain.commands.start_turn import Admission, Send
from chatledger.domain.commands.threads import AdoptTitle, OpenThread
from chatledger.domain.decide import Command
from chatledger.domain.events import Ending, ThreadOpened, ThreadStarted
from chatledger.domain.ids import ConversationId, new_id
from chatledger.domain.messages import text_of
from chatledger.domain.placement import has_answers, last_spoken
from chatledger.domain.state import Conversation, Entry
from chatledger.errors import Erased, LedgerError, NotFound
from chatledger.log.address import Address
from chatledger.log.inventory import readable_commits
from chatledger.log.log import Log
from chatledger.store.loader import Loader
from chatledger.store.writer import Writer
from chatledger.turns.continuations import Continuations

AGENT, ALTERNATIVE, SIDE = "agent", "alternative", "side"
"""The purposes that the ledger gives when a client has named none."""

Destination = tuple[ConversationId, Send]


@dataclass(frozen=True, slots=True)
class Threads:
    """Chooses and opens the thread for a request, and keeps threads in step with their parent."""

    _log: Log
    _loader: Loader
    _writer: Writer
    _continuations: Continuations

    async def enter(self, line: ConversationId, send: Send, actor: str) -> Destination:
        """Where to try a request first: the thread that its client names, or else `line`."""
        if (client := send.client) is None or not send.history:
            return line, send
        if client.thread is not None:
            line = line.thread(f"named {client.thread}")
        elif line.root == line:
            return line, send
        state = await self._loader.state(line)
        client = client._replace(is_placed=True)
        if not state.version and client.thread is not None:
            opening = await self._open(line, AGENT, actor)
            return line, replace(send, client=client, opening=opening)
        if state.thread and state.thread.source:  # To continue its answer makes that a branch.
            line = ConversationId.parse(state.thread.source)
        elif state.thread and state.thread.is_side:
            goes_on = state.thread.purpose == TITLE and client.purpose is None
            if goes_on and not (await self._loader.state(line.root)).last_id:
                line = line.root  # It was a person who asked for that title.
            client = client._replace(purpose=None)
        return line, replace(send, client=client)

    async def divert(
        self, line: ConversationId, send: Send, refusal: Admission, actor: str
    ) -> Destination:
        """The thread for a request that `line` has sent elsewhere."""
        client, params, offshoot = send.client, send.prompt.params, refusal.offshoot
        assert client is not None
        is_dialogue = has_answers(send.history)
        if is_dialogue and not (offshoot or client.is_placed):
            find = self._continuations.find
            if found := await find(line, client.caller, send.history, params, within=line.root):
                placed = client._replace(is_placed=True)
                return await self.enter(found, replace(send, client=placed), actor)
        guess = ALTERNATIVE if offshoot else AGENT if is_dialogue or params.get("tools") else SIDE
        thread = line.thread(new_id())
        opening = await self._open(thread, client.purpose or guess, actor, client.awaits)
        own: dict[str, Any] = {"side": bool(client.purpose or guess == SIDE) or None}
        if offshoot:
            own |= {"source": str(line), "at": offshoot.at, "version": refusal.version}
        self._loader.assume_new(thread)
        client = client._replace(purpose=None, is_placed=True)
        opening = opening.model_copy(update=own)
        return thread, replace(send, client=client, opening=opening, offshoot=offshoot)

    async def follow_parent(self, thread: ConversationId, actor: str) -> None:
        """After a thread's first commit, apply a closing or removal that came just before it."""
        parent = await self._loader.state(thread.root)
        if parent.removed or parent.closed:
            await self._writer.execute(thread, Remove() if parent.removed else Close(), actor)

    async def execute_with_threads(
        self, conversation: ConversationId, command: Command[None], actor: str
    ) -> None:
        """Commit a command to a conversation, and then to each of its threads."""
        _, snapshot = await self._writer.execute(conversation, command, actor)
        if snapshot.state.has_threads:
            for thread in await opened_in(self._log, self._log.address(conversation)):
                with suppress(NotFound, Erased):  # One that has not begun follows by itself.
                    await self._writer.execute(thread, command, actor)

    async def note_ending(
        self, line: ConversationId, state: Conversation, send: Send, ending: Ending, actor: str
    ) -> None:
        """Remember a proxied turn's answer for its next step. A title call's names the parent."""
        if not (send.client and (answer := ending.message)):
            return
        if question := last_spoken(send.history):
            self._continuations.remember(line, send.client.caller, question, Entry(0, 0, answer))
        if state.thread and state.thread.purpose in (TITLE, "title_generation"):
            with suppress(LedgerError):  # The call itself is recorded, and must not fail for this.
                await self._writer.execute(line.root, AdoptTitle(text_of(answer)), actor)

    async def _open(
        self, thread: ConversationId, purpose: str, actor: str, awaits: str | None = None
    ) -> ThreadStarted:
        """Name a thread in its parent, and return what the thread's own first event must be."""
        opened = ThreadOpened(thread=str(thread), purpose=purpose, history=awaits)
        _, snapshot = await self._writer.execute(thread.root, OpenThread(opened), actor)
        parent = snapshot.state
        return ThreadStarted(
            parent=parent.id, purpose=purpose, at=parent.head, version=parent.version
        )


async def opened_in(log: Log, address: Address) -> list[ConversationId]:
    """The threads that a conversation's readable events name, whether or not they have begun."""
    named = {
        ConversationId.parse(event.thread): None
        async for commit in readable_commits(log, address)
        for event in commit.events
        if event.type == "thread.opened"
    }
    return [thread for thread in named if thread.root.key == address.key != thread.key]

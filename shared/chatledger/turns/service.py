"""The way in to turns: from a caller's arguments to a turn that is prepared, sent or found."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Protocol, TypedDict, TypeVar, get_args

from msgspec.structs import replace

from chatledger.domain.commands.start_turn import OnBusy, Send, StartTurn
from chatledger.domain.decide import Command, decide
from chatledger.domain.idempotency import fingerprint, require_turn
from chatledger.domain.ids import ANONYMOUS, USER, ConversationId, check_name, new_id
from chatledger.domain.messages import MessagesLike, as_messages, text_of
from chatledger.domain.placement import Client
from chatledger.domain.projects import MemoryPolicy, Project, check_params
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.quotes import Quote
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.state import ResentMessage, TreeNeeded
from chatledger.domain.values import Json, encode, storable
from chatledger.errors import Busy, InvalidInput, LedgerError, TooLarge
from chatledger.log.leases import LeaseKeepalive
from chatledger.models.providers import Providers
from chatledger.store.events import ConversationEvents
from chatledger.store.loader import Loader
from chatledger.store.project_cache import ProjectCache
from chatledger.turns.driver import TurnDriver
from chatledger.turns.owner import TurnHost, TurnOwner
from chatledger.turns.threads import SIDE

T = TypeVar("T")

MAX_VARIABLE_BYTES = 512 * 1024
_ON_BUSY = get_args(OnBusy)


class TurnOptions(TypedDict, total=False):
    """What any turn may be given."""

    turn_id: str | None
    """Your own id for the turn. Sending it again does not ask again."""
    on_busy: OnBusy
    """What to do if a turn is running: `enqueue`, `reject`, `interrupt` or `rollback`."""
    params: Mapping[str, Any] | None
    """For the model: `tools`, `temperature` and the like. Tools count against the budget."""
    variables: Mapping[str, Any] | None
    """Values for the project's system prompt."""
    system_prompt: str | None
    """Takes the place of the project's, for this turn."""
    parent_id: int | None
    """Go on from this message, on a new branch. To edit a message, give its parent; 0 is none."""
    regenerate: bool
    """Answer the latest question, or the one at `parent_id`, again."""


class QuoteSource(Protocol):
    """What a turn needs of recall."""

    async def quotes(
        self, conversation: ConversationId, policy: MemoryPolicy, question: str
    ) -> list[Quote]:
        """The profile and the past messages that `policy` asks for, best first."""


class Turns:
    """The turns of one process."""

    def __init__(
        self,
        host: TurnHost,
        loader: Loader,
        events: ConversationEvents,
        projects: ProjectCache,
        providers: Providers,
        keepalive: LeaseKeepalive,
        recall: QuoteSource,
    ) -> None:
        self.host = host
        self.loader = loader
        self.projects = projects
        self.providers = providers
        self._events = events
        self._keepalive = keepalive
        self._recall = recall

    async def send(
        self,
        conversation: ConversationId,
        actor: str,
        question: MessagesLike,
        options: TurnOptions,
        *,
        detached: bool,
    ) -> tuple[str, int]:
        """Have the ledger's model answer. Returns the turn's id, and its first event's version."""
        project = await self.projects.get(conversation.project)
        send = await self._build_send(conversation, actor, question, options, project)
        model, params = self.providers.choose(project, project.params | send.prompt.params)
        prompt = replace(send.prompt, source="sent", params=params)
        owner = await self._owner(conversation, actor, replace(send, prompt=prompt))
        admission = await TurnDriver(owner, owner.ask(model)).start(needs_reader=not detached)
        return send.turn_id, admission.version

    async def prepare(
        self, conversation: ConversationId, actor: str, question: MessagesLike, options: TurnOptions
    ) -> TurnOwner:
        """The owner of a turn whose model the caller runs. Nothing is recorded yet."""
        self._keepalive.start_watching()
        project = await self.projects.get(conversation.project)
        send = await self._build_send(conversation, actor, question, options, project)
        return await self._owner(conversation, actor, send)

    def prepare_side_call(
        self, conversation: ConversationId, actor: str, params: Json, messages: list[Json]
    ) -> TurnOwner:
        """The owner of a side call that the caller makes itself. Nothing is recorded yet."""
        self._keepalive.start_watching()
        send = Send(
            new_id(),
            new_id(),
            new_id(),
            (),
            PromptBuilder(source="declared", params=params),
            may_repeat=False,
            history=[ResentMessage(0, 0, message) for message in messages],
            client=Client(actor, SIDE),
        )
        return TurnOwner(self.host, conversation, send, actor)

    async def find(self, conversation: ConversationId, turn_id: str) -> int:
        """The version of the first event of an open or recent turn."""
        state = await self.loader.state(conversation)
        known = await self.loader.with_receipt(conversation, state, turn_id)
        receipt = require_turn(known, turn_id)
        self.host.reaper.watch_open_turns(state)
        return receipt.version

    async def ending(self, conversation: ConversationId, turn_id: str) -> RecordedEvent:
        """Wait for an open or recent turn to end."""
        version = await self.find(conversation, turn_id)
        return await self._events.ending(conversation, turn_id, version)

    async def execute(self, conversation: ConversationId, command: Command[T], actor: str) -> T:
        """Commit a command. If open turns are in its way, make sure that their owners live."""
        try:
            answer, _ = await self.host.writer.execute(conversation, command, actor)
        except Busy:
            self.host.reaper.watch_cached(conversation)
            raise
        return answer

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` among the turns, which shutdown waits for."""
        return self.host.running.spawn(work)

    async def close(self, grace: float = 0) -> None:
        """Give the running turns `grace` seconds to finish, and end the rest."""
        await self.host.running.close(grace)

    async def _build_send(
        self,
        conversation: ConversationId,
        actor: str,
        question: MessagesLike,
        options: TurnOptions,
        project: Project,
    ) -> Send:
        messages = as_messages(question)
        _check(options, messages)
        system_prompt, turn_id = options.get("system_prompt"), options.get("turn_id")
        system_prompt = system_prompt and storable(system_prompt, "the system prompt")
        params = check_params(dict(given)) if (given := options.get("params")) else {}
        variables = check_variables(options.get("variables"))
        parent_id, regenerate = options.get("parent_id"), bool(options.get("regenerate"))
        asked = fingerprint([messages, params, variables, system_prompt, parent_id, regenerate])
        if regenerate or messages[0]["role"] == "tool":  # It carries on from the turn before.
            before = await self.loader.state(conversation)
            params, variables = (
                before.options.get("params", {}) | params,
                before.variables | variables,
            )
            if system_prompt is None:
                system_prompt = before.options.get("system_prompt")
        prompt = self.projects.prompt(
            project,
            params=params,
            variables=variables,
            system_prompt=system_prompt,
            quotes=await self.quotes(conversation, project, messages, parent_id),
            untrusted=actor == USER,
        )
        kept = {"params": params or None, "system_prompt": system_prompt}
        return Send(
            turn_id=new_id() if turn_id is None else check_name(turn_id, "turn_id"),
            owner=new_id(),
            fingerprint=asked,
            input=messages,
            prompt=prompt,
            on_busy=options.get("on_busy", "enqueue"),
            parent_id=parent_id,
            regenerate=regenerate,
            may_repeat=turn_id is not None,
            options={name: value for name, value in kept.items() if value is not None},
        )

    async def quotes(
        self,
        conversation: ConversationId,
        project: Project,
        messages: list[Json],
        parent_id: int | None,
    ) -> list[Quote]:
        """A turn with no question, such as a regeneration, recalls for the question before it."""
        policy = project.memory
        gets_none = conversation.user == ANONYMOUS or conversation.root != conversation
        if gets_none or not (policy.recalled or policy.profile):
            return []
        asked = [message for message in messages if message["role"] == "user"]
        if not asked:
            state = await self.loader.state(conversation)
            last = parent_id if isinstance(parent_id, int) else state.head
            asked = [e.message for e in state.memory.recent if e.role == "user" and e.id <= last]
        question = text_of(asked[-1]) if asked else ""
        return await self._recall.quotes(conversation, policy, question)

    async def _owner(self, conversation: ConversationId, actor: str, send: Send) -> TurnOwner:
        # A strategy may be slow, and its answers are cached: so get them off the event loop first.
        if send.prompt.strategy is not None:
            state = await self.loader.state(conversation)
            with suppress(LedgerError, TreeNeeded):
                await asyncio.to_thread(decide, state, StartTurn(send), datetime.now(UTC))
        return TurnOwner(self.host, conversation, send, actor)


def check_variables(given: Mapping[str, Any] | None) -> Json:
    """A checked copy of values for a template."""
    variables: Json = storable(dict(given), "variables") if given else {}
    if variables and len(encode(variables)) > MAX_VARIABLE_BYTES:
        raise TooLarge(f"variables may take {MAX_VARIABLE_BYTES:,} bytes at most")
    return variables


def _check(options: TurnOptions, messages: list[Json]) -> None:
    if unknown := options.keys() - TurnOptions.__optional_keys__:
        raise TypeError(f"a turn takes no argument {unknown.pop()!r}")
    if bool(messages) == bool(options.get("regenerate")):
        raise InvalidInput("a turn needs either a question or `regenerate`")
    if messages and messages[-1]["role"] == "user" and not messages[-1]["content"]:
        raise InvalidInput("the question is empty")
    if (on_busy := options.get("on_busy", "enqueue")) not in _ON_BUSY:
        raise InvalidInput(f"on_busy must be one of {', '.join(_ON_BUSY)}, not {on_busy!r}")

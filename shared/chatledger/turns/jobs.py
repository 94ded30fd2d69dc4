"""Background jobs that follow a turn: summaries and profiles. No turn ever waits for one."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing, suppress

from chatledger.domain.commands.fact_extraction import ExtractFacts
from chatledger.domain.commands.jobs import CLAIM_SECONDS, ClaimJob, Job, JobKind, SettleJob
from chatledger.domain.commands.summaries import Summarise
from chatledger.domain.deltas import CallMetadata
from chatledger.domain.ids import ANONYMOUS, ConversationId
from chatledger.domain.projects import Project
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.state import Conversation, TreeNeeded
from chatledger.domain.values import Json
from chatledger.errors import LedgerError, Misconfigured
from chatledger.models.errors import ProviderError
from chatledger.models.local import EchoModel, LocalProvider
from chatledger.models.provider import Provider
from chatledger.models.providers import Providers
from chatledger.store.loader import Loader
from chatledger.store.project_cache import ProjectCache
from chatledger.store.writer import Writer
from chatledger.support.tasks import Tasks

logger = logging.getLogger(__name__)

_ACTOR = "ledger"
_CALLS_AT_ONCE = 16
_LONGEST_WAIT_SECONDS = 16
"""After a longer back-off, it is the conversation's next turn that tries again."""
_MOST_CHARACTERS = 100_000
_GRACE_SECONDS = 3


class JobRunner:
    """Starts the jobs that are due. It claims each in the log, calls the model, and settles it."""

    def __init__(
        self, writer: Writer, loader: Loader, projects: ProjectCache, providers: Providers
    ) -> None:
        self._writer = writer
        self._loader = loader
        self._projects = projects
        self._providers = providers
        self._working, self._waiting = Tasks(), Tasks()
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._begun: set[tuple[str, str]] = set()

    def schedule(
        self, conversation: ConversationId, project: Project, prompt: PromptBuilder | None = None
    ) -> None:
        """Start what is due. It follows a commit, so it never raises: a later write tries again."""
        try:
            self._start_due(conversation, prompt or self._projects.prompt(project))
        except Exception as error:  # A plugin may raise anything, and its text may quote a message.
            details = {"conversation_key": conversation.key, "error": type(error).__name__}
            logger.warning("a summary or profile could not be started", extra=details)

    async def close(self) -> None:
        """Give calls that are under way a moment, so that short programs get summaries too."""
        await self._waiting.close()
        await self._working.close(_GRACE_SECONDS)
        await self._waiting.close()

    def _start_due(self, conversation: ConversationId, prompt: PromptBuilder) -> None:
        """By default, summarise only conversations whose model the ledger calls anyway."""
        memory, counter = prompt.project.memory, prompt.counter

        def start(name: str | None, make: Callable[[Json, int], JobKind]) -> None:
            snapshot, name = self._loader.cached(conversation), name or prompt.params.get("model")
            try:
                model, params = self._providers.choose(prompt.project, {"model": name})
            except Misconfigured:
                return
            if snapshot is None or _is_echo(model):
                return
            kind = make(params, _token_budget(snapshot.state, prompt))
            if _may_be_due(kind, snapshot.state):
                self._start(conversation, kind, model)

        if (policy := memory.summarising) and (prompt.source == "sent" or policy.always):
            start(policy.model, lambda params, budget: Summarise(policy, params, counter, budget))
        if memory.profile and conversation.user != ANONYMOUS:
            known = [quote for quote in prompt.quotes if quote.source.kind == "fact"]
            start(None, lambda params, budget: ExtractFacts(known, params, counter, budget))

    def _start(self, conversation: ConversationId, kind: JobKind, model: Provider) -> None:
        """Do the job for as long as it is due."""
        if (name := (conversation.key, kind.purpose)) not in self._begun:
            self._begun.add(name)
            task = self._working.spawn(self._work(conversation, kind, model))
            task.add_done_callback(lambda _: self._begun.discard(name))

    async def _work(self, conversation: ConversationId, kind: JobKind, model: Provider) -> None:
        with suppress(LedgerError):  # The claim runs out, and a later turn tries again.
            async with self._slots:
                claim = ClaimJob(kind)
                while job := (await self._writer.execute(conversation, claim, _ACTOR))[0]:
                    if (wait := await self._do(conversation, kind, job, model)) is not None:
                        details = {"conversation": conversation.key, "purpose": kind.purpose}
                        logger.warning("a background model call gave nothing usable", extra=details)
                        if wait <= _LONGEST_WAIT_SECONDS:
                            self._waiting.spawn(self._retry(wait, conversation, kind, model))
                        return

    async def _retry(
        self, seconds: float, conversation: ConversationId, kind: JobKind, model: Provider
    ) -> None:
        await asyncio.sleep(seconds * 1.05)  # The loop's clock may run ahead of the wall's.
        self._start(conversation, kind, model)

    async def _do(
        self, conversation: ConversationId, kind: JobKind, job: Job, model: Provider
    ) -> float | None:
        call, text = CallMetadata(), ""
        failure: str | None = "interrupted"
        try:
            body = await self._loader.with_attachments(conversation, job.request.body)
            async with asyncio.timeout(CLAIM_SECONDS - 5), aclosing(model.stream(body)) as parts:
                async for part in parts:
                    call, text = part.call, text + part.delta.get("text", "")
                    if len(text) > _MOST_CHARACTERS:  # It is in a loop, and would go on billing.
                        break
            failure = "too_long" if len(text) > _MOST_CHARACTERS else None
        except ProviderError as error:
            failure = "context_exceeded" if error.context_exceeded else error.code
            failure = "refused" if error.refused_content else failure
        except TimeoutError:
            failure = "timeout"
        finally:
            settle = SettleJob(kind.purpose, job, text, call, failure)
            wait, _ = await self._writer.execute(conversation, settle, _ACTOR)
        return wait


def _is_echo(model: Provider) -> bool:
    return isinstance(model, LocalProvider) and isinstance(model.model, EchoModel)


def _may_be_due(kind: JobKind, state: Conversation) -> bool:
    try:
        return kind.due(state) is not None
    except TreeNeeded:
        return True


def _token_budget(state: Conversation, prompt: PromptBuilder) -> int:
    counter, project = prompt.counter, prompt.project
    instructions = counter.count(prompt.system_prompt or project.system_prompt or "")
    fixed = counter.params_cost(prompt.params) + sum(map(counter.cost, state.memory.preamble))
    return max(prompt.budget(state).tokens - instructions - fixed, 1)

"""The middleware. Each hook comes twice, as LangChain requires, and both call the same steps."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables.config import ensure_config
from langgraph.errors import GraphBubbleUp, GraphRecursionError

from chatledger.api.chat import Chat
from chatledger.api.ledger import Ledger
from chatledger.api.sync.handles import LoopRunner, SyncChat, SyncLedger
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.integrations.langchain.callbacks import (
    AsyncRecordingCallback,
    RecordingCallback,
    graph_end_handler,
)
from chatledger.integrations.langchain.messages import (
    as_requested,
    from_window,
    messages_in,
    unanswered,
)
from chatledger.integrations.langchain.run import Run, SideRun
from chatledger.turns.outcomes import COMPLETED, TurnOutcome, outcome_of
from chatledger.turns.service import TurnOptions

ChatOrLedger = Chat | Ledger

_STOPS = (GraphBubbleUp, GraphRecursionError)
_CALLERS: ContextVar[frozenset[str]] = ContextVar("chatledger_callers", default=frozenset())
"""The conversations whose turns are waiting for the code that runs now."""


class _Step(NamedTuple):
    """Where an agent stood at one of our hooks."""

    thread_id: object
    messages: Sequence[BaseMessage]
    is_last: bool
    is_sub_agent: bool


class LedgerMiddleware(AgentMiddleware[Any, Any, Any]):
    """Gives the model the conversation's window, and records each run of the agent as a turn.

    Given a ledger instead of a chat, a run's `thread_id` is its conversation's id. Send the agent
    only the new question: the window takes the place of the messages that the agent holds.

    A sub-agent in its caller's conversation keeps its own messages, and makes side calls.

    It may stand anywhere in the list: middleware before it sees only the agent's own messages. A
    blocked answer fails its turn. Tokens are logged only if the agent streams them, so what
    `PIIMiddleware` takes out of an answer that is not streamed never reaches the log. A sub-agent
    with a `thread_id` of its own has its turns and memory in that conversation.
    """

    def __init__(
        self, source: ChatOrLedger | SyncChat | SyncLedger, **options: Unpack[TurnOptions]
    ) -> None:
        if fixed := options.keys() & {"turn_id", "parent_id", "regenerate"}:
            raise InvalidInput(f"{fixed.pop()} is for one turn, and middleware serves many")
        self._runner: LoopRunner[ChatOrLedger] = LoopRunner(source)
        self._chat_id = source.id if isinstance(source, Chat | SyncChat) else None
        self._options = options
        self._runs: dict[tuple[str, str | None], Run] = {}
        self._graph_ends = graph_end_handler()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse]
    ) -> ModelResponse:
        """Give the model the ledger's window, and record its answer."""
        runner = self._runner
        step = self._step(runner.block, request.state)
        run, window = runner.block(partial(self._ask, step, request.messages))
        try:
            with self._calling(), (recorder := RecordingCallback(runner, run)).attached():
                response = handler(_with_window(request, window))
            runner.block(partial(_answered, run, step, response, recorder.streamed))
        except BaseException as error:
            runner.block(partial(_end_call, run, error))
            raise
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        """As `wrap_model_call`, for an async agent."""
        runner = self._runner
        step = self._step(runner.call, request.state)
        run, window = await runner.call(partial(self._ask, step, request.messages))
        try:
            with self._calling(), (recorder := AsyncRecordingCallback(runner, run)).attached():
                response = await handler(_with_window(request, window))
            await runner.call(partial(_answered, run, step, response, recorder.streamed))
        except BaseException as error:
            await runner.call(partial(_end_call, run, error))
            raise
        return response

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        """Run a tool, once its call is in the log."""
        if self._is_sub_agent():
            return handler(request)
        step = self._step(self._runner.block, request.state)
        run, failure = self._runner.block(partial(self._begin_call, step)), None
        try:
            with self._calling():
                return handler(request)
        except BaseException as error:
            failure = error
            raise
        finally:
            self._runner.block(partial(_end_call, run, failure))

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        """As `wrap_tool_call`, for an async agent."""
        if self._is_sub_agent():
            return await handler(request)
        step = self._step(self._runner.call, request.state)
        run, failure = await self._runner.call(partial(self._begin_call, step)), None
        try:
            with self._calling():
                return await handler(request)
        except BaseException as error:
            failure = error
            raise
        finally:
            await self._runner.call(partial(_end_call, run, failure))

    def after_agent(self, state: Any, runtime: Any) -> None:
        """Note that the agent is done. Its turn ends with the graph, after all other hooks."""
        self._step(self._runner.block, state, is_last=True)

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        """As `after_agent`, for an async agent."""
        self._step(self._runner.call, state, is_last=True)

    def _is_sub_agent(self) -> bool:
        """A turn of its own would wait for the caller's, which waits for it."""
        return (self._chat_id or str(_thread_id())) in _CALLERS.get()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        token = _CALLERS.set(_CALLERS.get() | {self._chat_id or str(_thread_id())})
        try:
            yield
        finally:
            _CALLERS.reset(token)

    def _step(self, call: Callable[[Any], Any], state: Any, *, is_last: bool = False) -> _Step:
        """Note where the agent stands, for `call` to finish from if its graph ends next."""
        step = _Step(_thread_id(), state["messages"], is_last, self._is_sub_agent())
        if not step.is_sub_agent:
            self._graph_ends.listen(self, lambda *how: call(partial(self._finish, step, *how)))
        return step

    def _run_at(self, step: _Step, source: ChatOrLedger) -> Run:
        """A run is known by its question, to which LangGraph has given an id."""
        chat = _chat_of(source, step.thread_id)
        asked = [each.id for each in reversed(step.messages) if isinstance(each, HumanMessage)]
        for question in asked:  # Middleware may have replied to an answer in the user's role.
            if (run := self._runs.get((chat.id, question))) and run.has_proposal:
                return run
        key = chat.id, next(iter(asked), None)
        if (run := self._runs.get(key)) is None:
            run = self._runs[key] = Run(chat, self._options, partial(self._forget, key))
        return run

    async def _begin_call(self, step: _Step, source: ChatOrLedger) -> Run:
        await self._run_at(step, source).accept(step.messages)
        (run := self._run_at(step, source)).begin_call()
        return run

    def _forget(self, key: tuple[str, str | None], run: Run) -> None:
        if self._runs.get(key) is run:
            del self._runs[key]

    async def _ask(
        self, step: _Step, sent: Sequence[BaseMessage], source: ChatOrLedger
    ) -> tuple[Run, list[Json] | None]:
        """Begin a model call. Returns its run and its window, which a sub-agent does not get."""
        if step.is_sub_agent:
            return SideRun(_chat_of(source, step.thread_id)), None
        run = await self._begin_call(step, source)
        try:
            return run, await run.add(unanswered(as_requested(step.messages, sent)), step.messages)
        except BaseException as error:
            await _end_call(run, error, source)
            raise

    async def _finish(
        self, step: _Step, output: Any, error: BaseException | None, source: ChatOrLedger
    ) -> None:
        """An error may be a middleware's refusal of the answer, which is then not recorded."""
        if step.thread_id is None and not isinstance(source, Chat):
            return
        run, messages = self._run_at(step, source), messages_in(output)
        if error or not messages:
            messages = [*step.messages, *messages]
        had_proposal = run.has_proposal
        try:
            if not isinstance(error, Exception) or isinstance(error, _STOPS):
                await run.accept(messages)
            done = step.is_last and messages and not error
            if done and (isinstance(messages[-1], ToolMessage) or not had_proposal):
                run = self._run_at(step, source)
                await _record_final_messages(run, messages)
        except BaseException as failure:
            await run.fail(outcome_of(failure))
            raise
        await (run.fail(_outcome(error)) if error else run.end())


async def _record_final_messages(run: Run, messages: Sequence[BaseMessage]) -> None:
    """A tool had the last word, or middleware has answered in the model's place."""
    *before, last = messages
    if not isinstance(last, AIMessage):
        await run.add(unanswered(messages), messages)
    elif not last.tool_calls and (asked := unanswered(before)):
        await run.add(asked)
        await run.propose(last, "", before)
        await run.accept(messages)


def _thread_id() -> object:
    return ensure_config().get("configurable", {}).get("thread_id")


def _chat_of(source: ChatOrLedger, thread_id: object) -> Chat:
    if isinstance(source, Chat):
        return source
    if thread_id is None:
        raise InvalidInput('name the conversation: {"configurable": {"thread_id": "u:p:s"}}')
    return source.conversation(str(thread_id))


def _with_window(request: ModelRequest[Any], window: list[Json] | None) -> ModelRequest[Any]:
    """The request with the window as its messages, if there is one, and asking for usage."""
    model = request.model
    if getattr(model, "stream_usage", False) is None:  # ChatOpenAI, once it has a base URL.
        model = model.model_copy(update={"stream_usage": True})
    messages = request.messages if window is None else from_window(window, request.messages)
    return request.override(model=model, messages=messages)


async def _answered(
    run: Run, step: _Step, response: ModelResponse, streamed: str, _: ChatOrLedger
) -> None:
    answer = next(each for each in response.result if isinstance(each, AIMessage))
    if isinstance(run, SideRun):
        await run.complete(answer, streamed)
    else:
        await run.propose(answer, streamed, step.messages)
        run.end_call()


async def _end_call(run: Run, error: BaseException | None, _: ChatOrLedger) -> None:
    if error is None:
        run.end_call()
    else:
        await run.fail(_outcome(error))


def _outcome(error: BaseException) -> TurnOutcome:
    """An interrupt is no failure: the agent has said all it will until it is resumed."""
    return COMPLETED if isinstance(error, GraphBubbleUp) else outcome_of(error)

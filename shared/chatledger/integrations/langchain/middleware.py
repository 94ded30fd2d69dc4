"""The middleware. Each hook comes twice, as LangChain requires, and both call the same steps."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables.config import ensure_config
from langgraph.errors import GraphBubbleUp

from chatledger.chat import Chat
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.integrations.home import Home
from chatledger.integrations.langchain.messages import from_window, last_chunk, unanswered
from chatledger.integrations.langchain.run import Run
from chatledger.integrations.langchain.taps import AsyncTap, Tap
from chatledger.ledger import Ledger
from chatledger.sync import SyncChat, SyncLedger
from chatledger.turns.outcomes import COMPLETED, outcome_of
from chatledger.turns.sends import TurnOptions

Source = Chat | Ledger


class LedgerMiddleware(AgentMiddleware[Any, Any, Any]):
    """Gives the model the conversation's window, and records each run of the agent as a turn.

    Given a ledger instead of a chat, a run's `thread_id` is its conversation's id. Send the agent
    only the new question: the window takes the place of the messages that the agent holds.
    """

    def __init__(
        self, source: Source | SyncChat | SyncLedger, **options: Unpack[TurnOptions]
    ) -> None:
        if fixed := options.keys() & {"turn_id", "parent_id", "regenerate"}:
            raise InvalidInput(f"{fixed.pop()} is for one turn, and middleware serves many")
        self._home: Home[Source] = Home(source)
        self._options = options
        self._runs: dict[tuple[str, str | None], Run] = {}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse]
    ) -> ModelResponse:
        """Give the model the ledger's window, and record its answer."""
        home = self._home
        run, window = home.block(partial(self._ask, request.state["messages"]))
        try:
            with (tap := Tap(home, run)).attached():
                response = handler(_with_window(request, window))
            home.block(partial(_answered, run, response, tap.streamed))
        except BaseException as error:
            home.block(partial(_stepped_out, run, error))
            raise
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        """As `wrap_model_call`, for an async agent."""
        home = self._home
        run, window = await home.call(partial(self._ask, request.state["messages"]))
        try:
            with (tap := AsyncTap(home, run)).attached():
                response = await handler(_with_window(request, window))
            await home.call(partial(_answered, run, response, tap.streamed))
        except BaseException as error:
            await home.call(partial(_stepped_out, run, error))
            raise
        return response

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        """Run a tool, once its call is in the log."""
        run, failure = self._home.block(partial(self._step_in, request.state["messages"])), None
        try:
            return handler(request)
        except BaseException as error:
            failure = error
            raise
        finally:
            self._home.block(partial(_stepped_out, run, failure))

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        """As `wrap_tool_call`, for an async agent."""
        run = await self._home.call(partial(self._step_in, request.state["messages"]))
        failure = None
        try:
            return await handler(request)
        except BaseException as error:
            failure = error
            raise
        finally:
            await self._home.call(partial(_stepped_out, run, failure))

    def after_agent(self, state: Any, runtime: Any) -> None:
        """End the run's turn."""
        self._home.block(partial(self._finish, state["messages"]))

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        """As `after_agent`, for an async agent."""
        await self._home.call(partial(self._finish, state["messages"]))

    async def _step_in(self, messages: Sequence[BaseMessage], source: Source) -> Run:
        """A run is known by its question, to which LangGraph has given an id."""
        chat = source if isinstance(source, Chat) else source.conversation(_thread_id())
        questions = (each.id for each in reversed(messages) if isinstance(each, HumanMessage))
        key = chat.id, next(questions, None)
        if (run := self._runs.get(key)) is None:
            run = self._runs[key] = Run(chat, self._options, partial(self._forget, key))
        run.step_in()
        return run

    def _forget(self, key: tuple[str, str | None], run: Run) -> None:
        if self._runs.get(key) is run:
            del self._runs[key]

    async def _ask(self, messages: Sequence[BaseMessage], source: Source) -> tuple[Run, list[Json]]:
        run = await self._step_in(messages, source)
        try:
            return run, await run.add(unanswered(messages))
        except BaseException as error:
            await _stepped_out(run, error, source)
            raise

    async def _finish(self, messages: Sequence[BaseMessage], source: Source) -> None:
        if unanswered(messages):  # A tool had the last word.
            run, _ = await self._ask(messages, source)
        else:
            run = await self._step_in(messages, source)
        await run.end()


def _thread_id() -> str:
    if (thread_id := ensure_config().get("configurable", {}).get("thread_id")) is None:
        raise InvalidInput('name the conversation: {"configurable": {"thread_id": "u:p:s"}}')
    return str(thread_id)


def _with_window(request: ModelRequest[Any], window: list[Json]) -> ModelRequest[Any]:
    model = request.model
    if getattr(model, "stream_usage", False) is None:  # ChatOpenAI, once it has a base URL.
        model = model.model_copy(update={"stream_usage": True})
    return request.override(model=model, messages=from_window(window, request.messages))


async def _answered(run: Run, response: ModelResponse, streamed: str, _: Source) -> None:
    answer = next(each for each in response.result if isinstance(each, AIMessage))
    await run.feed(last_chunk(answer, streamed))
    await run.feed(None)
    if answer.tool_calls:
        run.step_out()
    else:
        await run.end()


async def _stepped_out(run: Run, error: BaseException | None, _: Source) -> None:
    if error is None:
        run.step_out()
    else:  # An interrupt is no failure: the agent has said all it will until it is resumed.
        await run.fail(COMPLETED if isinstance(error, GraphBubbleUp) else outcome_of(error))

"""LangGraph's PostgreSQL checkpointer, under a graph of one node that gives the answer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.conversations import Message
from benchmarks.stores.store import WINDOW, Store


async def model(state: MessagesState, config: RunnableConfig) -> MessagesState:
    return {"messages": [("assistant", config["configurable"]["__answer"])]}


class Threads(Store):
    def __init__(self, saver: AsyncPostgresSaver) -> None:
        graph = StateGraph(MessagesState).add_node(model).add_edge(START, "model")
        self._graph = graph.compile(checkpointer=saver)

    async def add(self, session: str, messages: list[Message]) -> None:
        config = {"configurable": {"thread_id": session}}
        await self._graph.aupdate_state(config, {"messages": messages}, as_node="model")

    async def turn(self, session: str, question: str, answer: str) -> int:
        # The underscores keep the answer out of each checkpoint's metadata.
        config = {"configurable": {"thread_id": session, "__answer": answer}}
        state = await self._graph.ainvoke({"messages": [("user", question)]}, config)
        return len(state["messages"][-WINDOW:])


@asynccontextmanager
async def open_store(url: str) -> AsyncIterator[Store]:
    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        await saver.setup()
        yield Threads(saver)

"""Turns by the library and its integrations."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from benchmarks.conversations import Exchange
from benchmarks.provider import MODEL
from benchmarks.stores.store import WINDOW
from chatledger import Ledger, SyncLedger
from chatledger.integrations.langchain import LedgerMiddleware
from chatledger.integrations.openai_agents import LedgerSession


async def own_model(ledger: Ledger, conversation: str, exchange: Exchange) -> None:
    async with ledger.conversation(conversation).turn(exchange.question) as turn:
        await turn.complete(exchange.answer)


async def reply(ledger: Ledger, conversation: str, exchange: Exchange) -> None:
    events = [event async for event in ledger.conversation(conversation).reply(exchange.question)]
    assert events[-1].type == "turn.completed"


def sync(ledger: SyncLedger, conversation: str, exchange: Exchange) -> None:
    with ledger.conversation(conversation).turn(exchange.question) as turn:
        turn.complete(exchange.answer)


async def agents_session(ledger: Ledger, conversation: str, exchange: Exchange) -> None:
    session = LedgerSession(ledger.conversation(conversation))
    await session.get_items(WINDOW)
    await session.add_items([{"role": "user", "content": exchange.question}])
    await session.add_items([{"role": "assistant", "content": exchange.answer}])


class LangChainAgent:
    def __init__(self, ledger: Ledger, provider_url: str) -> None:
        model = ChatOpenAI(model=MODEL, base_url=provider_url, api_key="none")
        self._agent = create_agent(model, middleware=[LedgerMiddleware(ledger)])

    async def turn(self, conversation: str, exchange: Exchange) -> None:
        config = {"configurable": {"thread_id": conversation}}
        await self._agent.ainvoke({"messages": exchange.question}, config)

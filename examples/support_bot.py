"""A customer-service bot: template variables, a tool, a pin, a summary, audit history and close.

OPENAI_API_KEY=... CHATLEDGER_MODEL=... python examples/support_bot.py
"""

import asyncio
import json
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

import chatledger

ORDERS = {"A-1042": {"status": "shipped", "carrier": "DHL", "arrives": "Friday"}}

FIND_ORDER = {
    "name": "find_order",
    "description": "The status of an order.",
    "parameters": {
        "type": "object",
        "properties": {"number": {"type": "string"}},
        "required": ["number"],
    },
}

PROJECT = {
    "system_prompt": "You help {{customer}}, a {{tier}} customer of our shop. Be brief.",
    "opening": "Hello! How can I help?",
    "params": {"tools": [{"type": "function", "function": FIND_ORDER}]},
    "memory": {"max_tokens": 4096, "summary": {"after": 8, "keep": 4}, "ttl_seconds": 86_400},
}

QUESTIONS = [
    "Where is my order A-1042?",
    "Can I still change the address?",
    "What if I am not at home?",
    "How do returns work?",
    "Remind me which order we were talking about.",
]

MOST_TOOL_ROUNDS = 5


def run_tool(call: dict[str, Any]) -> dict[str, Any]:
    """The message that answers a tool call."""
    try:
        found = ORDERS[json.loads(call["function"]["arguments"])["number"]]
    except (KeyError, TypeError, ValueError):  # A model's arguments can be anything.
        found = {"error": "no such order"}
    return {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(found)}


async def answer(chat: chatledger.Chat, messages: list[dict[str, Any]], customer: str) -> str:
    """Send messages, run the tools that the model asks for, and return what it then says."""
    for _ in range(MOST_TOOL_ROUNDS):
        reply = await chat.send(messages, variables={"customer": customer})
        ending = await reply.ending()
        if ending.status != "completed":
            break
        message = ending.data.get("message", {})
        if not (messages := [run_tool(call) for call in message.get("tool_calls", [])]):
            return message.get("content") or ""
    return "Sorry, I cannot answer that now."


async def serve(ledger: chatledger.Ledger, customer: str, questions: Iterable[str]) -> str:
    """Hold one conversation from its opening to its close, and return its id."""
    await ledger.projects.put("support", PROJECT)
    chat = ledger.conversation(user=customer, project="support", session=uuid4().hex)
    await chat.set_state({"tier": "gold"})

    for number, question in enumerate(questions):
        # The first question says what the case is about, so it outlives every summary.
        message = {"role": "user", "content": question, "metadata": {"pinned": number == 0}}
        print(f"> {question}\n{await answer(chat, [message], customer)}")

    await chat.close()
    print("\nThe record, which outlives the model's memory:")
    for item in (await chat.history()).items:
        print(item["created_at"], item["role"], item.get("content") or item.get("tool_calls"))
    return chat.id


async def main() -> None:
    async with chatledger.connect() as ledger:
        await serve(ledger, "Ada", QUESTIONS)


if __name__ == "__main__":
    asyncio.run(main())

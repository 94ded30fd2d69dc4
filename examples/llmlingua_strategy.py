"""LLMLingua as a memory strategy: older messages are compressed before any is evicted.

pip install llmlingua
OPENAI_API_KEY=... CHATLEDGER_MODEL=... python examples/llmlingua_strategy.py < questions.txt
"""

import asyncio
import sys
from collections.abc import Callable, Iterable
from typing import Any

import chatledger

MODEL = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"
PROJECT = {"memory": {"max_tokens": 1000, "strategy": "llmlingua", "summary": False}}
SHORT_CHARS = 200


def llmlingua_strategy(compressor: Any, rate: float = 0.4) -> Callable[[str, str], str]:
    """A strategy that keeps about `rate` of a text, by an `llmlingua.PromptCompressor`."""

    def shorten(text: str, role: str) -> str:
        if role == "tool" or len(text) < SHORT_CHARS:  # A record with words missing misleads.
            return text
        return str(compressor.compress_prompt(text, rate=rate)["compressed_prompt"])

    return shorten


async def converse(compressor: Any, questions: Iterable[str]) -> None:
    """Ask each question, and print its answer and the size of the window."""
    strategies = {"llmlingua": llmlingua_strategy(compressor)}
    async with chatledger.connect(strategies=strategies) as ledger:
        await ledger.projects.put("compressed", PROJECT)
        chat = ledger.conversation(user="ada", project="compressed", session="first")
        for question in questions:
            async for event in chat.reply(question):
                if event.type == "turn.delta":
                    print(event.data.get("text", ""), end="", flush=True)
            window = await chat.window()
            print(f"\n[{len(window.messages)} messages in {window.tokens} tokens]")


if __name__ == "__main__":
    from llmlingua import PromptCompressor

    lingua = PromptCompressor(MODEL, use_llmlingua2=True, device_map="cpu")
    asyncio.run(converse(lingua, filter(str.strip, sys.stdin.readlines())))

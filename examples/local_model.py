"""A conversation with a local model, including a cancel and a summary.

python examples/local_model.py [BASE_URL [MODEL]]

examples/README.md says how to start the model's server.
"""

import argparse
import asyncio
from uuid import uuid4

import chatledger

PROJECT = {
    "system_prompt": "You are a helpful assistant. Be brief.",
    "params": {"max_tokens": 80},
    "memory": {"max_tokens": 1500, "summary": {"after": 6, "keep": 2}},
}
SUMMARY_SECONDS = 180


async def ask(chat: chatledger.Chat, question: str, cancel_after: int | None = None) -> None:
    """Print the answer as it comes, and cancel it once it has so many characters."""
    print(f"\n> {question}")
    shown = 0
    async for event in chat.reply(question):
        print(event.text, end="", flush=True)
        shown += len(event.text)
        if event.status == "failed":
            raise SystemExit(f"The model failed: {event.data.get('error') or event.data['reason']}")
        if event.status:
            print(f" [{event.status}]")
        elif cancel_after is not None and shown >= cancel_after:
            await chat.cancel()


async def summary_of(chat: chatledger.Chat) -> str:
    """Wait for the first summary, which is written in the background."""
    async with asyncio.timeout(SUMMARY_SECONDS):
        async for event in chat.events(follow=True):
            if event.type == "summary.created":
                return str(event.data["text"])
            if event.type == "model.failed":
                break
    raise SystemExit(f"The model wrote no usable summary: chatledger replay {chat.id}")


async def converse(ledger: chatledger.Ledger) -> chatledger.Chat:
    """Hold the conversation, then show that memory and history differ."""
    await ledger.projects.put("local", PROJECT)
    chat = ledger.conversation(user="ada", project="local", session=uuid4().hex[:8])
    await ask(chat, "My name is Ada, and I live in Oslo.")
    await ask(chat, "Tell me a long story about a lighthouse.", cancel_after=40)
    await ask(chat, "What is the capital of France?")
    await ask(chat, "Name one fruit.")
    print(f"\nSummary: {await summary_of(chat)}")
    await ask(chat, "Where do I live?")

    window, history = await chat.window(), await chat.history()
    print(f"\nThe window has {len(window.messages)} messages, and history {len(history.items)}.")
    print(f"See every event: chatledger replay {chat.id}")
    return chat


async def main(base_url: str, model: str) -> None:
    async with chatledger.connect(openai_base_url=base_url, model=model) as ledger:
        await converse(ledger)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A conversation with a local model.")
    parser.add_argument("base_url", nargs="?", default="http://127.0.0.1:8080/v1")
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    asyncio.run(main(**vars(parser.parse_args())))

"""Short ways to use a real conversation."""

from tests.memory.story import contents


async def ask(chat, question=(), **options):
    """Have the ledger answer, and return the event that ends the turn."""
    return await (await chat.send(question, **options)).ending()


async def window(chat, **limits):
    return contents((await chat.window(**limits)).messages)


async def history(chat, **query):
    return contents((await chat.history(**query)).items)


async def events_of(chat, kind):
    return [event async for event in chat.events() if event.type == kind]

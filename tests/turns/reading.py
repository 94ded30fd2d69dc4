"""What the log says of a conversation's turns."""

from tests.rig.waiting import eventually


async def events_of(chat, kind):
    return [event async for event in chat.events() if event.type == kind]


async def endings(chat):
    """The status, reason and text of each turn that has ended."""
    return [summary(event) async for event in chat.events() if event.status]


def summary(ending):
    return ending.status, ending.data["reason"], (ending.data["message"] or {}).get("content")


async def remembered(chat):
    return [message["content"] for message in (await chat.window()).messages]


async def streamed(chat, text):
    """Wait until the log holds this text as deltas."""

    async def holds():
        return text in "".join([event.text async for event in chat.events()])

    await eventually(holds)

from itertools import cycle


async def recalled(ledger, q, *, user="ada", project="shop", limit=5):
    page = await ledger.recall(project=project, user=user, q=q, limit=limit)
    return [hit["content"] for hit in page.items]


async def say(ledger, conversation, *texts):
    await ledger.conversation(conversation).add([{"role": "user", "content": t} for t in texts])


async def talk(ledger, conversation, *texts):
    """The user and the assistant take turns."""
    said = zip(cycle(("user", "assistant")), texts, strict=False)
    await ledger.conversation(conversation).add([{"role": r, "content": t} for r, t in said])


async def ask(ledger, conversation, *question, **options):
    return [event async for event in ledger.conversation(conversation).reply(*question, **options)]


def quoted(request):
    """The quotations in a request that the provider got, or ""."""
    contents = [message["content"] for message in request.body["messages"]]
    found = next((text for text in contents if text.startswith("Quoted material")), "")
    return found.partition("\n\n")[0]

from chatledger.models.assembly import DeltaAssembler
from chatledger.models.local import MAX_WORDS, NOTICE, EchoModel


async def echo(content):
    messages = [{"role": "user", "content": "earlier"}, {"role": "user", "content": content}]
    assembler = DeltaAssembler()
    deltas = [assembler.feed(chunk) async for chunk in EchoModel().stream({"messages": messages})]
    assert (assembler.model, assembler.finish_reason) == ("echo", "stop")
    return [delta["text"] for delta in deltas if delta]


async def test_it_says_what_it_is_and_gives_the_words_back():
    assert await echo(" one  two\n三") == [NOTICE, " ", "one  ", "two\n", "三"]
    assert await echo([{"type": "image_url"}, {"type": "text", "text": "hi"}]) == [NOTICE, "hi"]


async def test_a_long_message_comes_back_whole_in_few_chunks():
    pieces = await echo("word " * 50_000)
    assert "".join(pieces) == NOTICE + "word " * 50_000
    assert len(pieces) == MAX_WORDS + 2

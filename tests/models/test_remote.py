import asyncio
import traceback
from email.utils import formatdate

import openai
import pytest

from chatledger.domain.values import encode
from chatledger.errors import Misconfigured
from chatledger.models import transport
from chatledger.models.answers import AnswerReader
from chatledger.models.assembly import DeltaAssembler
from chatledger.models.completion_reader import CompletionReader
from chatledger.models.errors import ProviderError, ProviderTimeout
from chatledger.models.provider import COMPLETIONS, ProviderRequest
from chatledger.models.remote import RemoteProvider, base_url
from chatledger.models.sse import DONE
from chatledger.recall.embedder import OpenAIEmbedder
from chatledger.settings import Settings
from tests.recall.embeddings_server import serve_embeddings
from tests.rig.provider import (
    USAGE,
    Cut,
    Gate,
    Pause,
    ScriptedProvider,
    Status,
    ToolCall,
    chunk,
    sse,
)
from tests.rig.waiting import eventually

BODY = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "hi"}]}
HEL, STOP = chunk({"content": "Hel"}), chunk(finish_reason="stop")
KEY = "sk-0123456789"


@pytest.fixture
def provider():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
async def connect(provider, monkeypatch):
    monkeypatch.setattr("chatledger.models.provider.FIRST_DELAY_SECONDS", 0.001)
    models = []

    def connect(*, named=False, **settings):
        defaults = {"openai_base_url": provider.url, "openai_api_key": None}
        models.append(RemoteProvider(Settings(_env_file=None, **defaults | settings), named=named))
        return models[-1]

    yield connect
    for model in models:
        await model.aclose()


async def ask(model, body=BODY, assembler=None):
    """The text that came, and the error that ended it, if any."""
    assembler, text = assembler or DeltaAssembler(), ""
    try:
        async for each in model.stream(body):
            text += assembler.feed(each).get("text", "")
    except ProviderError as error:
        return text, error
    return text, None


async def relay(model, reader=CompletionReader, **fields):
    """The bytes that a client gets for its own request."""
    request = ProviderRequest(COMPLETIONS, encode(BODY), streams=True, is_relayed=True, **fields)
    parts = model.answer(request, reader, 0)
    return b"".join([frame.raw async for part in parts for frame in part.frames])


@pytest.mark.parametrize(
    "sent",
    [
        b": hi\r\n\r\n" + sse(HEL, "{oops}", STOP, "[DONE]"),
        sse(HEL, STOP) + b"data: [DONE]",
        sse(HEL, "[DONE]") + b"\n",
        b'\n\n{"choices": [{"message": {"content": "Hel"}}]}\n',
    ],
    ids=["unreadable", "no last newline", "one more newline", "a body"],
)
async def test_a_client_gets_the_providers_own_bytes(provider, connect, sent):
    provider.queue(sent)
    assert await relay(connect()) == sent


async def test_the_body_goes_as_given_and_a_key_only_if_there_is_one(provider, connect):
    body = BODY | {"enable_thinking": None, "unknown": {"a": ["\0", "中"]}}
    assert await ask(connect(), body) == ("re: hi", None)
    await ask(connect(openai_api_key=KEY))
    keyless, keyed = provider.requests
    assert (keyless.body, keyless.headers["content-type"]) == (body, "application/json")
    assert "authorization" not in keyless.headers
    assert keyed.headers["authorization"] == f"Bearer {KEY}"


async def test_an_emoji_split_across_chunks_comes_whole(provider, connect):
    provider.queue("\ud83d", "\ude00")
    assert await ask(connect()) == ("😀", None)


@pytest.mark.parametrize(
    "script",
    [
        [sse(HEL, STOP)],
        [sse(HEL, "[DONE]")],
        [sse(HEL, "[DONE]"), Gate()],
        [sse(HEL, "[DONE]", HEL)],
        [b"event: ping\ndata: 1\n\n", sse(HEL, STOP)],
        [HEL, STOP, Cut()],
        [Status(200, body={"choices": [{"message": {"content": "Hel"}}]})],
    ],
)
async def test_a_finish_reason_or_done_or_plain_json_makes_an_answer_whole(
    provider, connect, script
):
    provider.queue(*script)
    assert await ask(connect()) == ("Hel", None)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([sse(HEL)], "ended before"),
        ([HEL, Cut()], "broke"),
        ([HEL, STOP, {"error": {"message": "late", "code": 500}}], "late"),
        ([HEL, b'event: error\ndata: {"type": "t", "code": "busy"}\n\n', STOP], "busy"),
        ([HEL | {"error": {"message": "with text", "code": 500}}], "with text"),
    ],
)
async def test_a_failure_after_the_first_token_is_not_retried(provider, connect, script, cause):
    provider.queue(*script)
    text, error = await ask(connect())
    assert (text, len(provider.requests)) == ("Hel", 1)
    assert cause in str(error)


async def test_the_usage_in_an_error_chunk_is_kept(provider, connect):
    provider.queue({"error": {"message": "no", "code": 400}, "usage": USAGE})
    assembler = DeltaAssembler()
    _, error = await ask(connect(), assembler=assembler)
    assert (error.status, assembler.usage) == (400, USAGE)


@pytest.mark.parametrize(
    "script",
    [
        [Status(429)],
        [Status(502, body=b"<html>")],
        [Cut()],
        [chunk({"role": "assistant"}, id="lost"), Cut()],
        [{"error": {"message": "overloaded", "code": 503}}],
    ],
)
async def test_a_failure_before_the_first_token_is_retried_unseen(provider, connect, script):
    provider.queue(*script)
    frames = [frame async for part in connect().stream(BODY) for frame in part.frames]
    assert {frame.json()["id"] for frame in frames if not frame.is_empty} == {"chatcmpl-1"}
    assert len(provider.requests) == 2


@pytest.mark.parametrize(("status", "requests"), [(400, 1), (401, 1), (500, 3)])
async def test_retries_are_bounded_and_the_error_keeps_its_shape(
    provider, connect, status, requests
):
    body = {"error": {"message": "no", "type": "t", "param": "p", "code": "c"}}
    provider.default = lambda _: [Status(status, body=body)]
    _, error = await ask(connect(provider_retries=2))
    assert (error.status, error.body, len(provider.requests)) == (status, body, requests)


async def test_retry_after_is_honoured_unless_it_outlasts_the_timeout(provider, connect):
    provider.queue(Status(429, {"Retry-After": "0.1"}))
    provider.queue(Status(429, {"Retry-After": "3600"}))
    _, error = await ask(connect(provider_retries=5))
    first, second = provider.requests
    assert second.received_at - first.received_at >= 0.09
    assert (error.status, error.retry_after) == (429, 3600)


def test_retry_after_has_three_spellings():
    assert transport.retry_after({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
    assert transport.retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
    assert transport.retry_after({"retry-after": "soon"}) is None


async def test_a_server_that_is_down_is_named(connect):
    with ScriptedProvider() as stopped:
        model = connect(openai_base_url=stopped.url)
    _, error = await ask(model)
    assert "cannot be reached" in str(error)


@pytest.mark.parametrize(
    "step",
    [
        Status(401, body={"error": f"bad {KEY}"}),
        Status(200, body={"message": f"bad {KEY}"}),
        {"error": KEY},
        {"message": KEY},
    ],
)
async def test_an_error_never_quotes_the_key(provider, connect, step):
    provider.queue(step)
    _, error = await ask(connect(openai_api_key=KEY))
    assert "[key]" in str(error)
    assert KEY not in f"{traceback.format_exception(error)} {error.body}"


@pytest.mark.parametrize("status", [200, 401])
async def test_nor_does_it_quote_a_key_that_json_has_escaped(provider, connect, status):
    provider.queue(Status(status, body=rb'{"error": "bad abc\/defgh\u003D"}'))
    _, error = await ask(connect(openai_api_key="abc/defgh="))
    assert str(error).endswith("bad [key]")


async def test_a_key_is_cut_out_of_neither_an_answer_nor_another_word(provider, connect):
    provider.queue("x", {"error": "x exceeds max"})
    text, error = await ask(connect(openai_api_key="x"))
    assert (text, error.body["error"]["message"]) == ("x", "[key] exceeds max")


@pytest.mark.parametrize("wrong", [{"openai_base_url": "127.0.0.1/v1"}, {"openai_api_key": "a\nb"}])
async def test_a_wrong_setting_is_named(connect, wrong):
    with pytest.raises(Misconfigured, match=next(iter(wrong)).upper()):
        connect(**wrong)


KEEP_ALIVES = [b": wait\n\n", chunk({"content": ""}), Pause(0.02)] * 500


@pytest.mark.parametrize(
    ("script", "setting"),
    [
        ([Gate()], "first_token_seconds"),
        (KEEP_ALIVES, "first_token_seconds"),
        (["Hel", *KEEP_ALIVES], "silence_seconds"),
    ],
)
async def test_keep_alives_do_not_put_off_a_timeout(provider, connect, script, setting):
    provider.queue(*script)
    _, error = await ask(connect(**{setting: 0.2}))
    assert isinstance(error, ProviderTimeout)
    assert setting.upper() in str(error)
    await eventually(lambda: all(request.closed for request in provider.requests))


async def test_an_answer_that_is_announced_at_once_still_has_its_time_to_start(provider, connect):
    class Announced(AnswerReader):
        def read(self, frame):
            self.progress += 1
            self.is_done = frame == DONE
            return {}

    provider.queue({"type": "started"}, Pause(0.2), DONE.raw)
    assert (await relay(connect(silence_seconds=0.01), Announced)).endswith(DONE.raw)


async def test_closing_the_stream_hangs_up(provider, connect):
    provider.queue("Hel", Gate())
    stream = connect().stream(BODY)
    await anext(stream)
    await stream.aclose()
    await eventually(lambda: provider.requests[0].closed)


@pytest.mark.parametrize("before", [[], ["Hel"]])
async def test_cancelling_hangs_up_on_a_silent_model(provider, connect, before):
    provider.queue(*before, gate := Gate())
    asking = asyncio.create_task(ask(connect()))
    await eventually(lambda: gate.arrivals)
    asking.cancel()
    await eventually(lambda: provider.requests[0].closed)


async def test_streams_do_not_wait_for_a_free_connection(provider, connect):
    gate, model = Gate(), connect()
    provider.default = lambda _: ["Hel", gate, "lo"]
    answers = asyncio.gather(*(ask(model) for _ in range(150)))
    await eventually(lambda: gate.arrivals == 150)
    gate.open()
    assert set(await answers) == {("Hello", None)}


async def test_the_sdk_takes_the_scripted_provider_for_a_real_one(provider):
    provider.queue("Hi", ToolCall("f"))
    async with openai.AsyncOpenAI(base_url=provider.url, api_key=KEY) as client:
        completion = await client.chat.completions.create(model="m", messages=BODY["messages"])
        assert [model.id async for model in client.models.list()] == ["scripted"]
    message = completion.choices[0].message
    assert (message.content, message.tool_calls[0].function.name) == ("Hi", "f")


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_base_url_is_openais(monkeypatch, blank):
    monkeypatch.setenv("OPENAI_BASE_URL", blank)
    assert base_url(Settings(_env_file=None)) == "https://api.openai.com/v1"


async def test_an_unstreamed_answer_has_the_whole_turn_to_come(provider, connect):
    whole = BODY | {"stream": False}
    provider.queue(Pause(0.2), "Hello")
    assert await ask(connect(first_token_seconds=0.01), whole) == ("Hello", None)
    provider.queue(Gate())
    _, error = await ask(connect(turn_seconds=0.1), whole)
    assert isinstance(error, ProviderTimeout)
    assert "CHATLEDGER_TURN_SECONDS" in str(error)


async def test_embeddings_are_asked_for_in_batches_that_every_provider_takes():
    async with serve_embeddings() as server:
        embedder = OpenAIEmbedder("m", Settings(_env_file=None, openai_base_url=server.url))
        vectors = await embedder.embed(["tea"] * 25)
        await embedder.aclose()
    assert len(vectors) == 25

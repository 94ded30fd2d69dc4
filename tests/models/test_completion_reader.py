"""The fast path for chunks of plain text gives what the general one does."""

from hypothesis import given, settings
from hypothesis import strategies as st

from chatledger.domain.deltas import merge_deltas
from chatledger.models.completion_reader import CompletionReader
from chatledger.models.sse import FrameParser
from tests.rig.provider import USAGE, chunk, sse

TEXTS = st.sampled_from(["a", " b", "", "中", "\n\ndata: x", "\ud83d", "\ude00"])
CALL = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}
UNUSUAL = [
    sse(chunk({"content": "c", "tool_calls": [CALL]})),
    sse(chunk({"content": "d", "refusal": "no", "other": 1})),
    sse(chunk({"content": "e"}, "stop")),
    sse(chunk({"content": "f"}, usage=USAGE)),
    sse(chunk({"content": "g"}, citations=["x"])),
    sse(chunk({"content": "h"}, error={"message": "late"})),
    sse(chunk({"content": "k"}, model="other")),
    sse(chunk({"content": "l", "reasoning_content": "m"})),
    sse(chunk(choices=[{"index": 1, "delta": {"content": "i"}}])),
    sse(chunk({"content": "j"})).replace(b"\n", b"\r\n"),
    b"event: error\n",
    b": keep-alive\n\n",
    sse("[DONE]"),
]
EVENTS = st.one_of(
    TEXTS.map(lambda text: sse(chunk({"content": text}))),
    TEXTS.map(lambda text: sse(chunk({"content": None, "reasoning_content": text}))),
    st.sampled_from(UNUSUAL),
)


class GeneralReader(CompletionReader):
    def _read_text(self, frame):
        return {}


def read(reader, data):
    delta = {}
    for frame in FrameParser().feed(data):
        if not reader.is_done:
            delta = merge_deltas(delta, reader.read(frame))
    facts = reader.call, reader.progress, reader.is_whole, str(reader.failure)
    return merge_deltas(delta, reader.finish()), facts


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(EVENTS, max_size=12).map(b"".join))
def test_the_fast_path_changes_no_answer(data):
    assert read(CompletionReader(), data) == read(GeneralReader(), data)

import time
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatledger.models import sse
from chatledger.models.errors import ProviderDisconnected, ProviderError

A, B = {"a": "中\u2028\x85"}, {"b": 1}
DATA_A, DATA_B = 'data: {"a": "中\u2028\x85"}', 'data:{"b":1}'
STREAMS = {
    "plain": (f"{DATA_A}\n\n{DATA_B}\n\ndata: [DONE]\n\n", [A, B]),
    "a BOM": (f"\ufeff{DATA_A}\n\n", [A]),
    "no blank lines": (f"{DATA_A}\n{DATA_B}", [A, B]),
    "keep-alives": (f": hi\n\nevent: ping\n\ndata:\n\nid: 1\nx: y\n{DATA_B}\n\n", [B]),
    "spaces as keep-alives": (f"  {DATA_A}\n\n {DATA_B}\n\n", [A, B]),
    "data on several lines": ('data: {"b":\ndata: 1}\n\n', [B]),
    "an error line": ('error: {"message": "no"}\n\n', [{"error": {"message": "no"}}]),
    "an error event": ("event: error\ndata: no\n\n", [{"error": "no"}]),
    "a body": ('\n\n{\n\n"b": 1}\n\n', [B]),
    "a bare error": (f'{DATA_B}\n\n{{"error": "no"}}', [B, {"error": "no"}]),
}


PIECES = [
    b"\n",
    b"\r",
    b"\r\n",
    b"\n\n",
    b" ",
    b"\t",
    b"{",
    b"}",
    b"[",
    b":",
    b"\xef\xbb\xbf",
    b"\xff",
]
PIECES += [b"data:", b"data: {}", b"data: [DONE]", b"event: error", b"error: ", DATA_A.encode()]


def frames_of(*pieces):
    parser = sse.FrameParser()
    return [frame for piece in pieces for frame in parser.feed(piece)] + parser.finish()


def read(*pieces):
    return [frame.json() for frame in frames_of(*pieces) if not frame.is_empty]


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join), st.sets(st.integers(0, 150)))
def test_the_frames_add_up_to_the_input_and_are_the_same_however_it_is_cut(data, cuts):
    try:
        frames = frames_of(data)
    except ProviderDisconnected:  # It stops in the middle of a frame, so end that.
        frames = frames_of(data := data + b"\n\n")
    assert b"".join(frame.raw for frame in frames) == data
    for ends in (sorted(cuts), range(len(data))):
        assert frames_of(*(data[a:b] for a, b in pairwise([0, *ends, None]))) == frames


@pytest.mark.parametrize("start", [b"", b"{", b"data: "])
def test_a_long_frame_is_not_searched_again_for_each_piece(start):
    parser, began = sse.FrameParser(), time.process_time()
    for piece in [start, *[b" " * 100] * 20_000]:
        assert not parser.feed(piece)
    assert time.process_time() - began < 2


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_reads_the_same_however_it_is_cut(kind, newline):
    text, chunks = STREAMS[kind]
    data = text.replace("\n", newline).encode()
    assert read(data) == read(*(bytes([byte]) for byte in data)) == chunks


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"<html>Welcome</html>", "neither an event stream nor JSON"),
        (b"data: {oops}\n\n", "not a JSON object"),
        (b"data: " + b"[" * 100_000 + b"\n\n", "not a JSON object"),
        (b'data: {"choi', "middle of a chunk"),
    ],
    ids=["html", "broken", "deep", "cut"],
)
def test_what_cannot_be_read_is_an_error(data, cause):
    with pytest.raises(ProviderError, match=cause):
        read(data)


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(sse, "MAX_BYTES", 100)
    with pytest.raises(ProviderError, match="more than 100 bytes"):
        read(b"data: ", b"x" * 100)

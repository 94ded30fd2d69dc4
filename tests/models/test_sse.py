import pytest

from chatledger.models import sse
from chatledger.models.errors import ProviderError

A, B = {"a": "中\u2028\x85"}, {"b": 1}
DATA_A, DATA_B = 'data: {"a": "中\u2028\x85"}', 'data:{"b":1}'
STREAMS = {
    "plain": (f"{DATA_A}\n\n{DATA_B}\n\ndata: [DONE]\n\n", [A, B]),
    "a BOM": (f"\ufeff{DATA_A}\n\n", [A]),
    "no blank lines": (f"{DATA_A}\n{DATA_B}", [A, B]),
    "keep-alives": (f": hi\n\nevent: ping\ndata: 1\n\ndata:\n\nid: 1\nx: y\n{DATA_B}\n\n", [B]),
    "data on several lines": ('data: {"b":\ndata: 1}\n\n', [B]),
    "data after the end": (f"{DATA_B}\n\ndata: [DONE]\n\n{DATA_A}\n\n", [B]),
    "an error line": ('error: {"message": "no"}\n\n', [{"error": {"message": "no"}}]),
    "an error event": ("event: error\ndata: no\n\n", [{"error": "no"}]),
    "a bare error": (f'{DATA_B}\n\n{{"error": "no"}}', [B, {"error": "no"}]),
}


def read(*pieces):
    reader = sse.ChunkReader()
    return [chunk for piece in pieces for chunk in reader.feed(piece)] + list(reader.finish())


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

"""Reading a compressed body in small pieces, so that a size limit can stop it early."""

import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator

from backports import zstd

from chatledger.errors import InvalidInput, TooLarge

_PIECE_BYTES = 256 * 1024
_MOST_FRAMES = 1000
_ZSTD_LIMITS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 25}
"""A frame chooses how much memory it takes to read. This is four times what HTTP allows it."""


async def inflated(chunks: AsyncIterator[bytes], encoding: str) -> AsyncGenerator[bytes]:
    """The body that was sent in this `Content-Encoding`."""
    if encoding not in ("gzip", "x-gzip", "deflate", "zstd"):
        raise InvalidInput(f"Content-Encoding {encoding[:40]!r} is none of gzip, deflate and zstd")
    inflater = _Inflater(encoding)
    try:
        async for chunk in chunks:
            for piece in inflater.feed(chunk):
                yield piece
    except (zlib.error, zstd.ZstdError) as error:
        raise InvalidInput(f"the body is not valid {encoding}: {error}") from None
    if not inflater.is_whole:
        raise InvalidInput(f"the body is not valid {encoding}: it ends too early")


class _Inflater:
    """A body may be several gzip members or zstd frames, one after another."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._frames = 0
        self._frame = self._next_frame()

    @property
    def is_whole(self) -> bool:
        return bool(self._frame.eof)

    def feed(self, data: bytes) -> Iterator[bytes]:
        piece = b""
        while data or (piece and not self._frame.eof):
            if self._frame.eof:
                self._frame = self._next_frame()
            frame = self._frame
            yield (piece := frame.decompress(data, _PIECE_BYTES))
            data = frame.unused_data if frame.eof else getattr(frame, "unconsumed_tail", b"")

    def _next_frame(self) -> "zstd.ZstdDecompressor | zlib._Decompress":
        self._frames += 1
        if self._frames > _MOST_FRAMES:
            raise TooLarge(f"the body was compressed in more than {_MOST_FRAMES:,} pieces")
        if self._encoding == "zstd":
            return zstd.ZstdDecompressor(options=_ZSTD_LIMITS)
        return zlib.decompressobj(zlib.MAX_WBITS + 32)  # This reads both gzip's header and zlib's.

"""Reading a request body in any `Content-Encoding` that clients use."""

import gzip
import zlib

import zstandard


def inflated(content, headers):
    match headers.get("content-encoding"):
        case "deflate":
            return zlib.decompress(content)
        case "gzip":
            return gzip.decompress(content)
        case "zstd":  # A streamed frame does not give its size, which `decompress` would need.
            return zstandard.ZstdDecompressor().decompressobj().decompress(content)
        case _:
            return content

"""Reading a request body in any `Content-Encoding` that clients use."""

import gzip
import zlib

from backports import zstd


def inflated(content, headers):
    match headers.get("content-encoding"):
        case "deflate":
            return zlib.decompress(content)
        case "gzip":
            return gzip.decompress(content)
        case "zstd":
            return zstd.decompress(content)
        case _:
            return content

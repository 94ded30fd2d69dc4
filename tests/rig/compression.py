"""Reading a request body in any `Content-Encoding` that clients use."""

import gzip

from backports import zstd


def inflated(content, headers):
    match headers.get("content-encoding"):
        case "gzip":
            return gzip.decompress(content)
        case "zstd":
            return zstd.decompress(content)
        case _:
            return content

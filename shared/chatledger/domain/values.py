"""JSON values: what may be stored, and how a value is named by its hash."""

import hashlib
import math
import sys
from binascii import b2a_base64
from typing import Annotated, Any

import msgspec

from chatledger.errors import InvalidInput, TooLarge

Json = dict[str, Any]
Timestamp = Annotated[str, msgspec.Meta(extra_json_schema={"format": "date-time"})]
"""A time as ISO 8601 text, with its zone."""

MAX_DEPTH = 64
MAX_BYTES = 48 * 2**20
"""The most that one write may hold, as JSON."""

_SHARED_FROM_BYTES = 64 * 1024
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
# Readers that are built on `splitlines` end a line at these, which JSON leaves unescaped.
_LINE_ENDS = [(mark.encode(), b"\\u%04x" % ord(mark)) for mark in "\x85\u2028\u2029"]

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode
canonical = msgspec.json.Encoder(order="sorted").encode


def one_line(json: bytes) -> bytes:
    """The same JSON, with nothing in its strings that any reader takes for the end of a line."""
    if not json.isascii():
        for mark, escape in _LINE_ENDS:
            json = json.replace(mark, escape)
    return json


def sha256(data: bytes) -> str:
    """SHA-256 in unpadded base64url, the spelling of every hash in the log."""
    return b2a_base64(hashlib.sha256(data).digest())[:43].translate(_URL_SAFE).decode()


def digest(value: object) -> str:
    """The hash of a JSON value, whatever the order of its keys."""
    return sha256(canonical(value))


def storable(value: Any, name: str) -> Any:
    """A private copy of `value`, or an error that says why JSON cannot hold it."""
    _check(value, name, MAX_DEPTH)
    try:
        data = encode(value)
    except UnicodeEncodeError:
        raise InvalidInput(f"{name} holds half of a surrogate pair, which is not text") from None
    if len(data) > MAX_BYTES:
        raise TooLarge(f"{name} takes {len(data):,} bytes; the limit is {MAX_BYTES:,}")
    return decode(data) if len(data) < _SHARED_FROM_BYTES else _copy_sharing_text(value)


def _copy_sharing_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_sharing_text(item) for key, item in value.items()}
    return list(map(_copy_sharing_text, value)) if isinstance(value, list | tuple) else value


def _check(value: object, name: str, depth: int) -> None:
    if isinstance(value, dict):
        if not all(type(key) is str for key in value):
            raise InvalidInput(f"{name} has a key that is not a string")
        value = list(value.values())
    if isinstance(value, list | tuple):
        if depth == 0:
            raise InvalidInput(f"{name} is nested more than {MAX_DEPTH} levels deep")
        for item in value:
            if type(item) is not str:
                _check(item, name, depth - 1)
    elif type(value) is float:
        if not math.isfinite(value):
            raise InvalidInput(f"{name} holds {value}, which JSON cannot represent")
    elif value is not None and type(value) not in (str, int, bool):
        raise InvalidInput(f"{name} holds a {type(value).__name__}, which is not JSON")


def memory_size(value: object) -> int:
    """The memory that a JSON value takes, which can be many times the length of its JSON."""
    weight = sys.getsizeof(value)
    if type(value) is dict:
        return weight + sum(map(len, value)) + sum(map(memory_size, value.values()))
    return weight + sum(map(memory_size, value)) if type(value) is list else weight


def clone(value: Any) -> Any:
    """A deep copy that shares the strings, so its cost does not grow with their length."""
    if type(value) is dict:
        return {key: item if type(item) is str else clone(item) for key, item in value.items()}
    if type(value) is list:
        return [clone(item) for item in value]
    return value

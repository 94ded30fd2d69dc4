"""Unpacking the blocks that nats-server has compressed with S2, so that they can be searched."""

from io import BytesIO

COMPRESSED = b"cmp\x01"
_CHECKSUM_BYTES = 8
_REPEAT_BASE = {5: 8, 6: 260, 7: 65_540}


def unpack_block(data):
    """A block is its tag, its size, a stream of S2 chunks, and its last record's checksum."""
    source = BytesIO(data[len(COMPRESSED) : -_CHECKSUM_BYTES])
    size, plain = _varint(source), bytearray()
    while kind := source.read(1):
        chunk = source.read(_number(source, 3))[4:]  # Each starts with a CRC.
        if kind == b"\x00":
            plain += _decompress(BytesIO(chunk))
        elif kind == b"\x01":
            plain += chunk
    assert len(plain) + _CHECKSUM_BYTES == size
    return bytes(plain)


def _decompress(source):
    size, out, offset = _varint(source), bytearray(), 0
    while len(out) < size:
        length, kind = divmod(_number(source, 1), 4)
        if kind == 0:
            out += source.read((length if length < 60 else _number(source, length - 59)) + 1)
            continue
        if kind == 1:
            high, length = divmod(length, 8)
            if near := high * 256 + _number(source, 1):
                offset = near
            elif length in _REPEAT_BASE:  # No offset means the last one again.
                length = _REPEAT_BASE[length] - 4 + _number(source, length - 4)
            length += 4
        else:
            offset, length = _number(source, 2 if kind == 2 else 4), length + 1
        start = len(out) - offset
        out += (out[start : start + length] * (length // offset + 1))[:length]
    return out


def _number(source, size):
    return int.from_bytes(source.read(size), "little")


def _varint(source):
    byte = _number(source, 1)
    return byte if byte < 128 else byte - 128 + 128 * _varint(source)

import json

import pytest

from chatledger.importing import read_file


@pytest.fixture
def read(tmp_path):
    """Read a file of these bytes, or of these records as JSON Lines."""

    def read(*records):
        path = tmp_path / "chats"
        lines = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
        path.write_bytes(b"\n".join(lines))
        return list(read_file(path))

    return read

"""How to reach the server of one data dir."""

import hashlib
import json
import secrets
import socket
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from chatledger.embedded.files import write_private

HOST = "127.0.0.1"
_FILE = "address.json"


@dataclass(frozen=True)
class Address:
    """A port on loopback, and the token that its server asks for."""

    port: int
    token: str = field(repr=False)
    inode: int
    """Of the folder it was made for. A copy of the folder must not answer to the same token."""

    @classmethod
    def new(cls, folder: Path) -> Self:
        """A port that is free now, with a fresh token."""
        with socket.create_server((HOST, 0)) as listener:
            return cls(listener.getsockname()[1], secrets.token_hex(24), folder.stat().st_ino)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """The address last saved in this very folder, if it is still readable."""
        try:
            address = cls(**json.loads((folder / _FILE).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return address if address.inode == folder.stat().st_ino else None

    def save(self, folder: Path) -> None:
        """Keep it in the folder, for its owner's eyes only."""
        write_private(folder / _FILE, json.dumps(asdict(self)))

    @property
    def url(self) -> str:
        """What a client connects to. It holds the token."""
        return f"nats://{self.token}@{HOST}:{self.port}"

    @property
    def server_name(self) -> str:
        """Tells this server from any other on the port, without giving the token away."""
        return f"chatledger-{hashlib.sha256(self.token.encode()).hexdigest()[:16]}"

    def is_free(self) -> bool:
        """Whether a server could listen on the port now."""
        try:
            socket.create_server((HOST, self.port)).close()
        except OSError:
            return False
        return True

    def answers(self) -> bool:
        """Whether the server it was made for greets a client there."""
        try:
            with socket.create_connection((HOST, self.port), timeout=1) as connection:
                return self.server_name.encode() in connection.recv(4096)
        except OSError:
            return False

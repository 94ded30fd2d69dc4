"""Where things live in NATS."""

import re
from typing import NamedTuple

BLOB_STREAM = "CHAT_BLOBS"
VAULT_STREAM = "CHAT_VAULT"
LIVE_PREFIX = "chatledger.live."
"""The server repeats each stored commit on a core subject: this, then the commit's subject."""
_KEY = re.compile("[0-9a-f]{32}")
_SUBJECT = re.compile(r"chat\.([0-9]+)\.[A-Za-z0-9_-]+\.[0-9a-f]{32}")


class Address(NamedTuple):
    """A subject, or a filter of subjects, and the stream that stores it."""

    partition: int
    stream: str
    subject: str

    @property
    def key(self) -> str:
        """The key of the conversation on this subject."""
        return self.subject.rpartition(".")[2]

    @property
    def project(self) -> str:
        """The project of the conversation on this subject."""
        return self.subject.split(".")[2]


VAULT = Address(0, VAULT_STREAM, "chatvault.>")


def partition_address(partition: int) -> Address:
    """Every conversation of one partition."""
    return Address(partition, f"CHAT_{partition}", f"chat.{partition}.>")


def partition_of(key: str, partitions: int) -> int:
    """The partition of the conversation with this key."""
    return int(key[:8], 16) % partitions


def is_key_in(partition: int, partitions: int, token: str) -> bool:
    """Whether the last token of a subject could be the key of a conversation of this partition."""
    return bool(_KEY.fullmatch(token)) and partition_of(token, partitions) == partition


def key_address(project: str, key: str, partitions: int) -> Address:
    """The one literal subject of a conversation."""
    partition = partition_of(key, partitions)
    return Address(partition, f"CHAT_{partition}", f"chat.{partition}.{project}.{key}")


def subject_address(subject: str) -> Address | None:
    """The address of a stored commit's subject, unless no conversation could have it."""
    found = _SUBJECT.fullmatch(subject)
    return partition_address(int(found[1]))._replace(subject=subject) if found else None


def tails_address(partition: int) -> Address:
    """Every tail of one partition."""
    return Address(partition, f"CHAT_TAIL_{partition}", f"chattail.{partition}.>")


def tail_address(subject: str, digest: str) -> Address:
    """The tail that the commit with this subject and hash opens."""
    _, partition, rest = subject.split(".", 2)
    return tails_address(int(partition))._replace(subject=f"chattail.{partition}.{rest}.{digest}")


def opener_address(tail: Address) -> tuple[Address | None, str]:
    """The conversation that a tail belongs to, and the hash of the commit that opened it."""
    conversation, _, digest = tail.subject.removeprefix("chattail").rpartition(".")
    return subject_address(f"chat{conversation}"), digest


def blobs_address(key: str, name: str = "*", chunk: int | str = "*") -> Address:
    """The blobs of the conversation with this key: every chunk of each, or only one."""
    return Address(0, BLOB_STREAM, f"chatblob.{key}.{name}.{chunk}")

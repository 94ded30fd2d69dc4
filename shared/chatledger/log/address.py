"""Where things live in NATS."""

from typing import NamedTuple

from chatledger.domain.ids import ConversationId

BLOB_STREAM = "CHAT_BLOBS"
LIVE_PREFIX = "chatledger.live."
"""The server repeats each stored commit on a core subject: this, then the commit's subject."""


class Address(NamedTuple):
    """A subject, or a filter of subjects, and the stream that stores it."""

    partition: int
    stream: str
    subject: str

    @property
    def key(self) -> str:
        """The key of the conversation on this subject."""
        return self.subject.rpartition(".")[2]


def partition_address(partition: int) -> Address:
    """Every conversation of one partition."""
    return Address(partition, f"CHAT_{partition}", f"chat.{partition}.>")


def conversation_address(conversation: ConversationId, partitions: int) -> Address:
    """The one literal subject of a conversation."""
    partition = int(conversation.key[:8], 16) % partitions
    subject = f"chat.{partition}.{conversation.project}.{conversation.key}"
    return Address(partition, f"CHAT_{partition}", subject)


def blob_subject(key: str, name: str, chunk: int) -> str:
    """One chunk of a blob of the conversation with this key."""
    return f"chatblob.{key}.{name}.{chunk}"

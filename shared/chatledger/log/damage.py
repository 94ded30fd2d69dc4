"""What a stream says of its own gaps, and the notes that the ledger keeps on a damaged one.

NATS answers "no message" both for a deleted record and for one that it cannot read. Only the
stream's state tells them apart, by a list of deletions that comes in one unpaged reply. So a
stream with very many is judged without it, by whether its leader can search across the gap.
That finds a damaged block, and leaves single records to the hash chain and the views.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chatledger.domain.values import Json, decode, encode
from chatledger.log.address import Address
from chatledger.log.commit import Damaged
from chatledger.log.connection import Connection

REPLACED = "chatledger.replaces_lost_stream"
"""In the metadata of a stream that was created because the ledger's own had vanished."""
UNREADABLE = "cannot be read from the log"
_ACCEPTED = "chatledger.accepted_loss"
_MOST_LISTED = 1_000_000
"""Their list is about 8 MB. At 64 MB the server drops the connection."""


class ReadError(Damaged):
    """A stream has given out these sequences and has not deleted them, but cannot read them."""

    def __init__(self, stream: str, first: int, last: int) -> None:
        more = f", nor can those up to sequence {last}" if last > first else ""
        super().__init__(stream, first, UNREADABLE + more)
        self.stream = stream
        self.last = last


@dataclass(frozen=True, slots=True)
class Gaps:
    """The sequences of a stream that hold no record for a known reason."""

    first_seq: int
    last_seq: int
    deleted: Sequence[int] | None
    """None if there are too many to list. Every gap then passes for a deletion."""
    accepted: list[list[int]]

    def unexplained(self, first: int, last: int) -> int | None:
        """The lowest sequence from `first` to `last` that was neither deleted nor given up."""
        if self.deleted is None:
            return None
        seq = max(first, self.first_seq)
        index = bisect_left(self.deleted, seq)
        while seq <= last:
            if index < len(self.deleted) and self.deleted[index] == seq:
                seq, index = seq + 1, index + 1
            elif end := next((high for low, high in self.accepted if low <= seq <= high), None):
                seq, index = end + 1, bisect_left(self.deleted, end + 1)
            else:
                return seq
        return None

    def accepts_some(self, first: int, last: int) -> bool:
        """Whether any of these sequences was given up."""
        return any(low <= last and first <= high for low, high in self.accepted)


async def read_gaps(connection: Connection, stream: str) -> Gaps:
    """The leader's account. The server lists what it dropped in recovery as deleted, too."""
    info = await connection.stream_info(stream)
    if info["state"].get("num_deleted", 0) > _MOST_LISTED:
        return Gaps(0, info["state"]["last_seq"], None, _accepted(info))
    state = (await connection.stream_info(stream, {"deleted_details": True}))["state"]
    lost = (state.get("lost") or {}).get("msgs") or ()
    dropped = [seq for seq in lost if seq <= state["last_seq"]]
    deleted = array("q", sorted(set(state.get("deleted") or ()).difference(dropped)))
    return Gaps(min([state["first_seq"], *dropped]), state["last_seq"], deleted, _accepted(info))


async def count_records(connection: Connection, address: Address) -> int:
    """How many records the stream's index has at `address`, whether or not they can be read."""
    info = await connection.stream_info(address.stream, {"subjects_filter": address.subject})
    return sum((info["state"].get("subjects") or {}).values())


async def is_replaced(connection: Connection, stream: str) -> bool:
    """Whether the stream stands in for one that vanished, and nobody has accepted that."""
    return REPLACED in _metadata(await connection.api(f"STREAM.INFO.{stream}"))


async def accept_stream_loss(
    connection: Connection, stream: str, ranges: Iterable[ReadError]
) -> None:
    """Note that the stream's losses are accepted, so that readers pass over them."""
    info = await connection.api(f"STREAM.INFO.{stream}")
    metadata = {name: value for name, value in _metadata(info).items() if name != REPLACED}
    if new := [[each.seq, each.last] for each in ranges if each.stream == stream]:
        metadata[_ACCEPTED] = encode([*_accepted(info), *new]).decode()
    if metadata != _metadata(info):
        await connection.api(f"STREAM.UPDATE.{stream}", info["config"] | {"metadata": metadata})


def _metadata(info: Json) -> Json:
    return info["config"].get("metadata") or {}


def _accepted(info: Json) -> list[list[int]]:
    ranges: list[list[int]] = decode(_metadata(info).get(_ACCEPTED, "[]"))
    return ranges

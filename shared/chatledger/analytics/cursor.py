"""A place in the whole log, as feeds and exports give it out."""

import re
import zlib
from typing import NamedTuple, Self

from chatledger.errors import InvalidInput
from chatledger.log.streams import LogLayout

_CURSOR = re.compile(
    r"(\w+)\.([0-9]{1,6})((?:\.[0-9a-f]{1,15}(?:-[0-9a-f]{1,15}){6,7})+)"
).fullmatch


class ForeignCursor(InvalidInput):
    """The cursor was given out by another log, such as the one that this was restored from."""

    code = "foreign_cursor"


class PartitionCursor(NamedTuple):
    """The place in one partition. The fields after `time` tell what to take from archives."""

    seq: int = 0
    version: int = 0
    """If the record at `seq` is read only in part: the version of the last event taken."""
    time: int = 0
    """That of the last commit read, in microseconds."""
    origin: int = 0
    """Where the partition ended when reading began. Archives up to there were never seen live."""
    holes: int = 0
    """How many records were gone when the reader came to them, and are not accounted for."""
    since: int = 0
    """The `time` just before the first of those."""
    horizon: int = 0
    """No archive marker past this sequence can account for one."""
    checksum: int = 0
    """Of the record at `seq`, if there was one. After a loss, another may have that sequence."""

    def within(self, seq: int, digest: str, version: int) -> "PartitionCursor":
        """The place after one event of a record that has more."""
        return PartitionCursor(seq, version, *self[2:-1], checksum_of(digest))

    @property
    def behind(self) -> int:
        """The sequence up to which every record is wholly read."""
        return self.seq - 1 if self.version else self.seq

    def missing(self, records: int, end: int) -> Self:
        """Note records that had been erased or archived by the time the partition had this end."""
        since = self.since if self.horizon else self.time
        return self._replace(holes=self.holes + records, since=since, horizon=end)

    def past(self, seq: int, digest: str = "") -> "PartitionCursor":
        """The place after a whole record, or after a gap."""
        holes = (self.holes, self.since, self.horizon) if seq < self.horizon else ()
        after = PartitionCursor(seq, 0, self.time, self.origin if seq < self.origin else 0, *holes)
        return after._replace(checksum=checksum_of(digest))


class Cursor(NamedTuple):
    """`first` is the partition to read next, so that short reads starve none."""

    epoch: str
    first: int
    marks: tuple[PartitionCursor, ...]

    def __str__(self) -> str:
        marks = ("-".join(f"{number:x}" for number in mark) for mark in self.marks)
        return ".".join([self.epoch, str(self.first), *marks])

    @classmethod
    def parse(cls, text: str | None, layout: LogLayout) -> Self:
        """The cursor that `text` spells. None is the start of the log."""
        if text is None:
            return cls(layout.epoch, 0, (PartitionCursor(),) * layout.partitions)
        found = _CURSOR(text)
        parts = found[3].split(".")[1:] if found else ()
        marks = tuple(PartitionCursor(*(int(n, 16) for n in each.split("-"))) for each in parts)
        if not found or any(mark.behind < 0 for mark in marks):
            raise InvalidInput(f"{text[:80]!r} is not a cursor of a feed or an export")
        return cls(found[1], int(found[2]) % len(marks), marks).require_from(layout)

    def require_from(self, layout: LogLayout) -> Self:
        """Refuse a cursor whose sequences mean nothing in this log."""
        if (self.epoch, len(self.marks)) != layout:
            raise ForeignCursor(
                f"the cursor is from another log (epoch {self.epoch[:32]}, and this is "
                f"{layout.epoch}): read from the start"
            )
        return self

    def moved(self, partition: int, mark: PartitionCursor) -> "Cursor":
        """The same cursor, with one partition's mark replaced."""
        marks = (*self.marks[:partition], mark, *self.marks[partition + 1 :])
        return Cursor(self.epoch, (partition + 1) % len(marks), marks)


def checksum_of(digest: str) -> int:
    """What a cursor keeps of a record's hash."""
    return zlib.crc32(digest.encode())

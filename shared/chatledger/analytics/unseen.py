"""Which commits of an archive a reader of the whole log has not had yet."""

from datetime import UTC, datetime, timedelta

from chatledger.analytics.cursor import Mark
from chatledger.log.address import Address
from chatledger.log.commit import Commit
from chatledger.log.log import Log

_DISORDER_MICROSECONDS = 10_000_000
"""How far the times of a partition's commits may be out of order, through retries and clocks."""


def microseconds(time: datetime) -> int:
    """A commit's time, as a mark holds it."""
    return max((time - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1), 0)


async def unseen(log: Log, address: Address, marker: Commit, mark: Mark) -> list[Commit]:
    """The commits of the marker's file that had left the log before the reader came to them.

    A file holds no sequences. So where a reader was overtaken by the archiving, times decide,
    and a commit that is too close to call comes again if any hole could have been it.
    """
    seq = marker.position.seq
    if seq > max(mark.origin, mark.horizon):
        return []
    if mark.seq == seq:
        return [each async for each in log.archived(marker) if each.position.version > mark.version]
    pages = log.scan(address._replace(subject=marker.subject), 0, seq - 1)
    still_there = {record.digest async for page in pages for record in page}
    gone = [each async for each in log.archived(marker) if each.position.digest not in still_there]
    if seq <= mark.origin:
        return gone
    certain = sum(microseconds(each.time) > mark.since for each in gone)
    possible = sum(microseconds(each.time) > mark.since - _DISORDER_MICROSECONDS for each in gone)
    return gone[len(gone) - max(certain, min(possible, mark.holes)) :]

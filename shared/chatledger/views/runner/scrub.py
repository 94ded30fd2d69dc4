"""Reading the whole log slowly, so that damage shows before anyone needs the commit."""

import time

from chatledger.log.address import partition_address
from chatledger.log.damage import ReadError
from chatledger.views.runner.readmission import lift_quarantines
from chatledger.views.runner.store import ViewStore

_COMMITS_PER_STEP = 2000
_REST_SECONDS = 3600


class Scrubber:
    """Makes a pass when it starts or the server has restarted, and an hour after the last one."""

    def __init__(self, store: ViewStore) -> None:
        self._store = store
        self._invalidations = store.invalidations
        self._rest_until = 0.0
        self._unread: dict[int, tuple[int, int]] = {}
        """For each partition, the sequence that this pass has reached, and its last one."""

    async def step(self) -> None:
        """Read a part of each partition. What a damaged one has lost goes into quarantine.

        What is whole again comes out of it.
        """
        store, log = self._store, self._store.log
        if store.invalidations != self._invalidations or (
            not self._unread and time.monotonic() >= self._rest_until
        ):
            invalidations = store.invalidations
            self._unread = {number: (0, await log.length(number)) for number in log.partitions}
            self._invalidations = invalidations
        for partition, (after, end) in [*self._unread.items()]:
            through, skipped = min(after + _COMMITS_PER_STEP, end), list[ReadError]()
            async for _ in log.scan(partition_address(partition), after, through, skipped):
                pass
            if skipped:  # The survey reads all the rest.
                await store.losses.survey([partition])
            if skipped or through == end:
                del self._unread[partition]
            else:
                self._unread[partition] = through, end
            self._rest_until = time.monotonic() + _REST_SECONDS
        await lift_quarantines(store)

"""Caches count their entries, so no caller may choose how large an entry is."""

import tracemalloc

from chatledger import Project
from chatledger.access.authenticator import Authenticator
from chatledger.turns.issued_ids import IdOwner


async def bytes_kept_by(use):
    await use("a first call, which fills what every call needs")
    tracemalloc.start()
    try:
        for number in range(20):
            await use(f"{number}" + "x" * 200_000)
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


async def test_a_long_name_that_someone_tried_to_log_in_as_is_not_kept(ledger):
    assert await bytes_kept_by(Authenticator(ledger).accounts.get) < 10**6


async def test_a_long_id_that_a_client_gave_an_item_is_not_kept(ledger):
    ids, owner = ledger._parts.issued_ids, IdOwner("shop", Project(), None)

    assert await bytes_kept_by(lambda name: ids.require_not_anothers([name], owner)) < 10**6

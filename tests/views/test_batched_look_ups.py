import asyncio

import pytest

from chatledger.support.tasks import Batcher


async def test_look_ups_that_come_together_share_one_call_and_a_later_one_does_not():
    calls, started, release = [], asyncio.Event(), asyncio.Event()

    async def double(items):
        calls.append(items)
        started.set()
        await release.wait()
        return {item: 2 * item for item in items}

    batcher = Batcher(double)
    leaving, *staying = (asyncio.create_task(batcher.get(item)) for item in (1, 2, 3))
    await started.wait()
    leaving.cancel()
    late = asyncio.create_task(batcher.get(4))
    release.set()

    assert await asyncio.gather(*staying, late) == [4, 6, 8]
    assert calls == [[1, 2, 3], [4]]
    with pytest.raises(asyncio.CancelledError):
        await leaving

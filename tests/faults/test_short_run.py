import pytest

from tests.faults import damage
from tests.faults.disks import run_on_one_disk
from tests.faults.run import run
from tests.faults.site import open_site


@pytest.mark.needs("postgresql")
@pytest.mark.timeout(240)
async def test_the_promises_hold_while_servers_are_killed_frozen_and_partitioned():
    with open_site() as site:
        outcome = await run(site, count=20, seconds=120, seed=1)
    assert outcome.failures == [], outcome.figures()


@pytest.mark.needs("postgresql")
@pytest.mark.timeout(240)
async def test_a_run_without_barriers_finds_stale_reads():
    with open_site(sabotage="no_barrier") as site:
        outcome = await run(site, count=20, seconds=120, seed=1)
    assert "read your writes" in {promise for promise, _ in outcome.violations}


@pytest.mark.needs("postgresql")
@pytest.mark.timeout(240)
async def test_a_run_with_careless_custody_finds_removed_text_and_misses_held_text():
    with open_site(nodes=1, sabotage="careless_custody") as site:
        outcome = await run(site, count=2, seconds=60, seed=1)
    assert "held is kept" in {promise for promise, _ in outcome.violations}
    left = " ".join(detail for promise, detail in outcome.violations if promise == "erased is gone")
    for place in ("live ledger's files", "/archive/", "restored ledger's export"):
        assert place in left


@pytest.mark.needs("linux")
async def test_no_loss_is_silent_when_a_disk_fills_and_is_damaged(tmp_path):
    damages = (damage.flip_a_bit, damage.delete_a_stream, damage.zero_the_views)
    outcome = await run_on_one_disk(tmp_path, seconds=6, seed=1, damages=damages)
    assert outcome.failures == [], outcome.figures()
    assert outcome.counts["losses to name"] > 0

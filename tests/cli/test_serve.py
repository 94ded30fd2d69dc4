import httpx
import pytest

import chatledger
from tests.rig.commands import Service, run
from tests.rig.waiting import eventually

pytestmark = pytest.mark.usefixtures("shared_log")


async def test_a_consumer_fills_its_view_and_reports_an_outage(nats_server):
    async with chatledger.connect() as ledger:
        await ledger.conversation("ada:shop:first").add("Hello")
    with Service("serve", "history", "--partitions", "0,1,2,3") as consumer:

        def get(path):
            return httpx.get(consumer.url + path, timeout=30)

        await eventually(lambda: 'chatledger_view_lag{view="history"} 0.0' in get("/metrics").text)
        assert "chatledger_quarantined_conversations 0.0" in get("/metrics").text
        assert get("/readyz").status_code == 200

        nats_server.kill()
        await eventually(lambda: get("/readyz").status_code == 503)
        assert get("/healthz").status_code == 200
        assert "chatledger_consumer_connected 0.0" in get("/metrics").text
        assert consumer.stop() == 0


def test_an_unknown_service_stops_the_others_too():
    done = run("serve", "gateway", "histroy", "--port", 0, code=1)
    assert done.stderr.splitlines()[-1].startswith("error: no view is named 'histroy'")

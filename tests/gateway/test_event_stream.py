import asyncio
from types import SimpleNamespace

from chatledger.errors import Quarantined
from chatledger_services.gateway.http.lifecycle import Lifecycle
from chatledger_services.gateway.http.sse import EventStream
from chatledger_services.gateway.settings import GatewaySettings
from tests.rig.waiting import eventually


async def respond(frames, write):
    async def send(message):
        if "body" in message:
            await write(message["body"])

    state = SimpleNamespace(lifecycle=Lifecycle(), settings=GatewaySettings())
    scope = {"app": SimpleNamespace(state=state), "method": "GET", "auth": None}
    await EventStream(frames)(scope, asyncio.Event().wait, send)


async def test_an_error_is_the_last_event():
    async def frames():
        yield b"data: 1\n\n"
        yield b"data: 2\n\n"
        raise Quarantined("it does not chain")

    writes = asyncio.Queue()
    await respond(frames(), writes.put)

    one, two, last = (writes.get_nowait().strip() for _ in range(writes.qsize()))
    assert (one, two) == (b"data: 1", b"data: 2")
    assert last.startswith(b"event: error\ndata: {")
    assert b'"code":"quarantined"' in last


async def test_a_client_that_stops_reading_stops_the_reading_of_the_log():
    taken, written, unblocked = [], [], asyncio.Event()

    async def frames():
        for number in range(1000):
            taken.append(b"%9999d\n" % number)
            yield taken[-1]

    async def write(body):
        written.append(body)
        await unblocked.wait()

    responding = asyncio.create_task(respond(frames(), write))
    await eventually(lambda: written)
    assert len(taken) < 20

    unblocked.set()
    await responding
    assert len(taken) == 1000
    assert b"".join(written) == b"".join(taken)

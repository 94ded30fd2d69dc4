"""Links on loopback that can be cut: from a process to the NATS nodes, and between the nodes."""

import asyncio
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from tests.rig.servers.process import HOST


class Link:
    """A relay to each port. While it is cut, bytes wait, and they arrive late as TCP's would."""

    def __init__(self, ports):
        self._targets = ports
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        self._started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    @contextmanager
    def cut(self, directions=("out", "back")):
        """`out` is from whoever connected to the port, and `back` is towards them."""
        with ExitStack() as healing:
            for direction in directions:
                self._loop.call_soon_threadsafe(self._open[direction].clear)
                healing.callback(self._loop.call_soon_threadsafe, self._open[direction].set)
            yield

    async def _serve(self):
        self._loop, self._closed = asyncio.get_running_loop(), asyncio.Event()
        self._open = {"out": asyncio.Event(), "back": asyncio.Event()}
        for direction in self._open.values():
            direction.set()
        relays = [
            await asyncio.start_server(partial(self._relay, port), HOST, 0)
            for port in self._targets
        ]
        self.urls = [f"nats://{HOST}:{relay.sockets[0].getsockname()[1]}" for relay in relays]
        self.url = ",".join(self.urls)
        self._started.set()
        await self._closed.wait()
        for relay in relays:
            relay.close()

    async def _relay(self, port, from_client, to_client):
        with suppress(OSError, asyncio.CancelledError):
            from_node, to_node = await asyncio.open_connection(HOST, port)
            await asyncio.gather(
                self._pump(from_client, to_node, self._open["out"]),
                self._pump(from_node, to_client, self._open["back"]),
            )
        to_client.close()

    async def _pump(self, source, sink, is_open):
        try:
            with suppress(OSError):
                while data := await source.read(2**16):
                    await is_open.wait()
                    sink.write(data)
                    await sink.drain()
        finally:
            sink.close()

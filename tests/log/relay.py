"""A TCP relay in front of a NATS server, which loses chosen messages."""

import asyncio
from contextlib import suppress

from tests.rig.servers.process import HOST


class Relay:
    """A frame is lost if `lose_sent(frame)` or `lose_received(frame)` says so."""

    def __init__(self, server):
        self.lose_sent = self.lose_received = lambda frame: False
        self.sent = []
        self.lost = 0
        self._port = server.port
        self._links = []

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, HOST, 0)
        self.url = f"nats://{HOST}:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        await asyncio.gather(*self._links)

    def once(self, marker):
        """A rule that loses the first frame that holds `marker`."""
        before = self.lost
        return lambda frame: self.lost == before and marker in frame

    async def _accept(self, from_client, to_client):
        self._links.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection(HOST, self._port)
        await asyncio.gather(
            self._pump(from_client, to_server, self._sending),
            self._pump(from_server, to_client, self._receiving),
        )

    def _sending(self, frame):
        self.sent.append(frame)
        return self.lose_sent(frame)

    def _receiving(self, frame):
        return self.lose_received(frame)

    async def _pump(self, source, sink, is_lost):
        with suppress(OSError, EOFError):
            while frame := await source.readline():
                if frame.startswith((b"PUB ", b"HPUB ", b"MSG ", b"HMSG ")):
                    frame += await source.readexactly(int(frame.split()[-1]) + 2)
                if is_lost(frame):
                    self.lost += 1
                else:
                    sink.write(frame)
        sink.close()

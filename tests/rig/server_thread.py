"""An asyncio server on a thread of its own, so that blocking clients can call it."""

import asyncio
import threading
from concurrent.futures import Future


class ServerThread:
    """Inside `with`, it serves at `url`.

    A subclass's `_serve(listening)` gives that future its port, and ends when `_stopping` is set.
    """

    base_path = ""

    def __enter__(self):
        listening = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run(listening)), daemon=True
        )
        self._thread.start()
        self.url = f"http://127.0.0.1:{listening.result(timeout=10)}{self.base_path}"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    async def _run(self, listening):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        await self._serve(listening)

"""The HTTP server, for the gateway and for the consumers' probes."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from starlette.types import ASGIApp

from chatledger.errors import Misconfigured

_BACKLOG = 4096
_KEEP_ALIVE_SECONDS = 75  # Longer than a proxy's usual 60, so that the proxy closes first.
_LAST_RESPONSES_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    """Take a port, or say why not. Port 0 takes any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        cause = str(error).partition(" (while")[0]
        raise Misconfigured(
            f"cannot listen on {host}:{port} ({cause}): choose another --port or --host"
        ) from None
    # Connections inherit it. asyncio would not set it on a socket that it did not make.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serve_http(
    app: ASGIApp, listener: socket.socket, max_message_bytes: int = 0
) -> AsyncIterator[str]:
    """Serve `app` inside the block, which gets the base URL. WebSockets need a size limit."""
    server = _Server(app, max_message_bytes)
    host, port, *_ = listener.getsockname()
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.should_exit = True
        await running


class _Server(uvicorn.Server):
    """uvicorn, with signals left to the caller."""

    def __init__(self, app: ASGIApp, max_message_bytes: int) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http="httptools",
                ws="websockets-sansio" if max_message_bytes else "none",
                ws_max_size=max_message_bytes,
                ws_per_message_deflate=False,
                lifespan="off",
                log_config=None,
                log_level="warning",
                access_log=False,  # It would log the query string, and so the question.
                server_header=False,
                backlog=_BACKLOG,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=_LAST_RESPONSES_SECONDS,
            )
        )

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leave signals to the process, which drains before it stops the server."""
        return nullcontext()

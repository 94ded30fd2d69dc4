"""A consumer's `/healthz`, `/readyz` and `/metrics`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from chatledger import Ledger
from chatledger.domain.values import Json
from chatledger.errors import Misconfigured


@asynccontextmanager
async def serve_probes(
    ledger: Ledger, views: Sequence[str], host: str, port: int
) -> AsyncIterator[str]:
    """Answer on this address for as long as the block runs. Yields the URL."""

    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readyz(_: web.Request) -> web.Response:
        if _is_connected(status := await ledger.status()):
            return web.json_response({"status": "ok"})
        return web.json_response({"status": "unavailable", "log": bool(status["log"])}, status=503)

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(_gauges(await ledger.status(), views))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes(web.get(f"/{route.__name__}", route) for route in (healthz, readyz, metrics))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        site = web.TCPSite(runner, host, port)
        try:
            await site.start()
        except OSError as error:
            raise Misconfigured(f"cannot listen on {host}:{port}: {error.strerror}") from None
        yield site.name
    finally:
        await runner.cleanup()


def _is_connected(status: Json) -> bool:
    """Whether the log and the database both answered. A quarantine stops no consumer."""
    return status["open_turns"] is not None


def _gauges(status: Json, views: Sequence[str]) -> CollectorRegistry:
    """In an outage, lag and quarantine are unknown, so they are absent rather than zero."""
    registry = CollectorRegistry()
    Gauge(
        "chatledger_consumer_connected", "1 if the log and the database answer.", registry=registry
    ).set(_is_connected(status))
    if _is_connected(status):
        lag = Gauge(
            "chatledger_view_lag", "Commits a view has yet to take in.", ["view"], registry=registry
        )
        for view in views:
            lag.labels(view).set(status["views"][view]["lag"])
        Gauge(
            "chatledger_quarantined_conversations",
            "Conversations at which a view has stopped.",
            registry=registry,
        ).set(len(status["quarantine"]))
    return registry

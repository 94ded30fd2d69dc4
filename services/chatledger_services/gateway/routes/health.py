"""Health, readiness, status and metrics."""

import asyncio
from typing import Literal, TypedDict

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from chatledger.api.internals import parts_of
from chatledger.api.status import LedgerStatus, read_health
from chatledger_services.gateway.dependencies import LedgerDep, lifecycle_of
from chatledger_services.gateway.http.bodies import JsonRoute, openapi_text
from chatledger_services.monitoring import gateway_gauges

router = APIRouter(tags=["operations"], route_class=JsonRoute)


class Health(TypedDict):
    """The answer to a probe."""

    status: Literal["ok", "ready"]


@router.get("/metrics", responses=openapi_text("text/plain"))
async def metrics(ledger: LedgerDep) -> Response:
    """Prometheus's text format. What an outage keeps from being measured is left out."""
    parts = parts_of(ledger)
    registries = parts.metrics.registry, gateway_gauges(await read_health(parts.store, parts.views))
    return Response(b"".join(map(generate_latest, registries)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/healthz")
async def liveness() -> Health:
    """200 while the process answers."""
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(request: Request, ledger: LedgerDep) -> Health:
    """200 while a turn can be recorded, whatever the health of the database and the provider."""
    lifecycle_of(request).require_serving()
    log = parts_of(ledger).log
    await asyncio.gather(*map(log.end, log.partitions))
    await log.capacity.require_writable()
    return {"status": "ready"}


@router.get("/api/status")
async def status(ledger: LedgerDep) -> LedgerStatus:
    """Each view's lag, open turns and quarantine. An outage is reported under `problems`."""
    return await ledger.status()

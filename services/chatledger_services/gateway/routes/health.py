"""Health, readiness, status and metrics."""

import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from chatledger.api.internals import parts_of
from chatledger_services.gateway.dependencies import LedgerDep, lifecycle_of
from chatledger_services.gateway.http.bodies import JsonResponse
from chatledger_services.monitoring import gateway_gauges

router = APIRouter(tags=["operations"])


@router.get("/metrics")
async def metrics(ledger: LedgerDep) -> Response:
    """Prometheus's text format. What an outage keeps from being measured is left out."""
    registries = (parts_of(ledger).metrics.registry, gateway_gauges(await ledger.status()))
    return Response(b"".join(map(generate_latest, registries)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/healthz")
async def liveness() -> Response:
    """200 while the process answers."""
    return JsonResponse({"status": "ok"})


@router.get("/readyz")
async def readiness(request: Request, ledger: LedgerDep) -> Response:
    """200 while a turn can be recorded, whatever the health of the database and the provider."""
    lifecycle_of(request).require_serving()
    log = parts_of(ledger).log
    await asyncio.gather(*map(log.end, log.partitions))
    await log.require_writable()
    return JsonResponse({"status": "ready"})


@router.get("/api/status")
async def status(ledger: LedgerDep) -> Response:
    """Each view's lag, open turns and quarantine. An outage is reported under `problems`."""
    return JsonResponse(await ledger.status())

"""The gauges that a status gives, and a consumer's `/healthz`, `/readyz` and `/metrics`.

What an outage keeps from being measured is absent, rather than zero.
"""

from collections.abc import Iterable, Sequence

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from chatledger import Ledger
from chatledger.api.internals import parts_of
from chatledger.api.status import LedgerStatus, read_health


def consumer_probes(ledger: Ledger, views: Sequence[str]) -> Starlette:
    """The HTTP application of a consumer of these views."""
    parts = parts_of(ledger)

    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(_: Request) -> Response:
        if _is_connected(status := await read_health(parts.store, parts.views)):
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "unavailable", "log": bool(status["log"])}, 503)

    async def metrics(_: Request) -> Response:
        is_connected = _is_connected(status := await read_health(parts.store, parts.views))
        gauges = _view_gauges(status, views if is_connected else ())
        gauges.add("consumer_connected", "1 if the log and the database answer.").set(is_connected)
        return Response(generate_latest(gauges), media_type=CONTENT_TYPE_LATEST)

    return Starlette(routes=[Route(f"/{it.__name__}", it) for it in (healthz, readyz, metrics)])


def gateway_gauges(status: LedgerStatus) -> CollectorRegistry:
    """Everything that a status measures."""
    gauges = _view_gauges(status, status["views"])
    gauges.add("healthy", "1 while the status names no problem.").set(status["healthy"])
    failing = gauges.add("job_failing", "1 while a maintenance job's last run failed.", "name")
    for name, job in status["jobs"].items():
        failing.labels(name).set(job["failing"])
    if disk := status["disk"]:
        gauges.add("log_used_bytes", "What the log stores.").set(disk["log_bytes"])
        if disk["free_bytes"] is not None:
            gauges.add("log_free_bytes", "The room left for new turns.").set(disk["free_bytes"])
    if (open_turns := status["open_turns"]) is not None:
        unserved = gauges.add("view_unserved_partitions", "Those with no consumer.", "view")
        for view in status["views"]:
            unserved.labels(view).set(len(status["unserved"].get(view, ())))
        gauges.add("open_turns", "Turns that are queued or running.").set(open_turns)
    return gauges


class _Gauges(CollectorRegistry):
    def add(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"chatledger_{name}", meaning, labels, registry=self)


def _view_gauges(status: LedgerStatus, views: Iterable[str]) -> _Gauges:
    gauges = _Gauges()
    lag = gauges.add("view_lag", "Commits that a view has yet to take in.", "view")
    for view in views:
        lag.labels(view).set(status["views"][view]["lag"])
    if _is_connected(status):
        gauges.add("quarantined_conversations", "Conversations in quarantine.").set(
            len(status["quarantine"])
        )
    return gauges


def _is_connected(status: LedgerStatus) -> bool:
    """Whether the log and the database both answered. A quarantine stops no consumer."""
    return status["open_turns"] is not None

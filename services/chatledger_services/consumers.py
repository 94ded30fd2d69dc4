"""Running the consumers of some views as a service."""

import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack

from chatledger import Settings, connect
from chatledger.api.internals import parts_of

logger = logging.getLogger(__name__)


async def serve_consumers(
    settings: Settings,
    views: Sequence[str],
    partitions: Sequence[int] | None = None,
    address: tuple[str, int] | None = None,
) -> None:
    """Consume until cancelled. With an `address`, also answer health checks and scrapes there."""
    async with connect(settings, actor="consumer") as ledger, AsyncExitStack() as stack:
        parts_of(ledger).start_service()
        names = ledger.view_names(views)
        details: dict[str, object] = {"views": names, "partitions": partitions or "all"}
        if address:
            from chatledger_services.http_server import listen, serve_http
            from chatledger_services.monitoring import consumer_probes

            probes = serve_http(
                consumer_probes(ledger, names), stack.enter_context(listen(*address))
            )
            details["url"] = await stack.enter_async_context(probes)
        logger.info("consuming", extra=details)
        await ledger.consume(names, partitions)

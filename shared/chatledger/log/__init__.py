"""The log on NATS JetStream. No other package speaks to NATS."""

from chatledger.support.imports import deferred

# nats-py needs aiohttp only for a ws:// URL, and it takes three times as long to load as nats-py.
with deferred("aiohttp"):
    import nats  # noqa: F401

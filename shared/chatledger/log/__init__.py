"""The log on NATS JetStream. No other package speaks to NATS."""

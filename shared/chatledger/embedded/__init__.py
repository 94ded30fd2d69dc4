"""What lets chatledger run with nothing set up: a data dir, a NATS server and an admin key."""

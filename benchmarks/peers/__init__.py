"""The stores that chatledger is measured beside. They run in `.venv-peers`."""

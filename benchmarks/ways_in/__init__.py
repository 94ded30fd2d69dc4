"""One turn by each way in. Each takes the id of a conversation and an exchange."""

"""Models: calling an OpenAI-compatible server, and reading what it streams."""

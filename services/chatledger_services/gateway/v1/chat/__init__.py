"""OpenAI's chat completions, and the routes beside it that are no conversation."""

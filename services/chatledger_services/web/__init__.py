"""The chat page and the console: static files that use only the public HTTP API."""

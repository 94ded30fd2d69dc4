"""The HTTP gateway. A route parses, calls the library once, and formats."""

"""The service that keeps views at the head of the log."""

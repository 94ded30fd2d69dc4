"""The providers' own APIs, served under /v1. Each is a folder here, and a line in `registry`."""

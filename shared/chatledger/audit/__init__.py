"""Proving what happened: replay, requests, seals and bundles."""

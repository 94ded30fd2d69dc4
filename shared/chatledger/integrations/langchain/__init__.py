"""Middleware for LangChain's `create_agent`."""

from chatledger.integrations.langchain.middleware import LedgerMiddleware

__all__ = ["LedgerMiddleware"]

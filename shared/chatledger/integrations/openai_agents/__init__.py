"""A session for the OpenAI Agents SDK."""

from chatledger.integrations.openai_agents.session import LedgerSession

__all__ = ["LedgerSession"]

"""Adapters for agent frameworks. Each needs its extra: `openai-agents` or `langchain`."""

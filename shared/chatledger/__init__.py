"""The system of record for LLM conversations."""

"""Long-term recall: a user's past messages and profile, found again for a new question."""

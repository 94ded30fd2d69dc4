"""Alembic migrations of the views, shipped in the wheel as `chatledger_migrations`."""

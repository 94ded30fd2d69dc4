"""The two views of the log, in SQL: model memory and product history."""

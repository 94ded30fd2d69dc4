"""The one place that decides who may call what: `rules` is the table, and `gate` applies it."""

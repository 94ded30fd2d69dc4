"""A seeded workload on real servers that are killed and paused, and a checker of the promises."""

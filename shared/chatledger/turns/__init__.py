"""Running a turn: waiting for it, recording its deltas, and ending it."""

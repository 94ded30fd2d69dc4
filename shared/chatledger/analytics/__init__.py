"""Feeding events downstream: feeds, exports, usage and cost."""

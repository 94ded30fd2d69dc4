"""The shape of a conversation's tree, from the few messages that do not follow the one before."""

from collections.abc import Mapping

Forks = Mapping[int, int]
"""The parent of each message whose parent is not the message numbered just before it."""


def branch_ranges(forks: Forks, head: int) -> list[tuple[int, int]]:
    """The ids on the path from the root to `head`, as inclusive ranges in order."""
    ranges = []
    for fork in sorted(forks, reverse=True):
        if fork <= head:
            ranges.append((fork, head))
            head = forks[fork]
    if head:
        ranges.append((1, head))
    return ranges[::-1]


def children(forks: Forks, last_id: int, parent: int) -> list[int]:
    """The ids of the messages under `parent`, oldest first."""
    follows = [parent + 1] if parent < last_id and parent + 1 not in forks else []
    return follows + sorted(fork for fork, above in forks.items() if above == parent)

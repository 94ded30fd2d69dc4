"""A conversation's tree: its shape, from the few messages that fork, and how its list grows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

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


def appended(items: Sequence[T], item: T) -> Sequence[T]:
    """`items` and one more. `items` stays as it is, yet a run of calls copies it only once."""
    if isinstance(items, _Prefix) and len(items.shared) == len(items):
        shared = items.shared
    else:
        shared = list(items)
    shared.append(item)
    return _Prefix(shared, len(shared))


@dataclass(frozen=True, slots=True)
class _Prefix(Sequence[T]):
    """The start of a list that only grows."""

    shared: list[T]
    length: int

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[T]:
        return islice(self.shared, self.length)

    def __getitem__(self, at: Any) -> Any:
        return list(self)[at] if isinstance(at, slice) else self.shared[range(self.length)[at]]

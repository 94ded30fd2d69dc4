"""Tokenizers and strategies that a project can name.

They come from the program or from installed packages' entry points. A project holds only a name,
so whoever can edit one cannot make a server import anything.
"""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from chatledger.errors import InvalidInput

T = TypeVar("T")


class Plugins(Generic[T]):
    """Those of one kind, by name."""

    def __init__(self, kind: str, group: str, known: Mapping[str, T]) -> None:
        self._kind = kind
        self._group = group
        self._known = dict(known)

    def __getitem__(self, name: str) -> T:
        if name not in self._known:
            installed = entry_points(group=self._group)
            if name not in installed.names:
                names = ", ".join(sorted({*self._known, *installed.names}))
                raise InvalidInput(f"this process has no {self._kind} {name[:80]!r}, only {names}")
            self._known[name] = installed[name].load()
        return self._known[name]

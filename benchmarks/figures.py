"""What a benchmark is given, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    quick: bool
    shared: Path
    """A folder that lasts for the whole suite. The current folder lasts for one benchmark."""
    data: Path | None = None
    """The folder of public data sets, if one was given."""

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full


@dataclass(frozen=True)
class Figure:
    """One row of the table. `theirs` is in the same unit, and `target` is a key of `TARGETS`."""

    work: str
    ours: float
    unit: str
    beside: str | None = None
    theirs: float | None = None
    target: str | None = None

    @property
    def ratio(self) -> float | None:
        return self.ours / self.theirs if self.theirs else None

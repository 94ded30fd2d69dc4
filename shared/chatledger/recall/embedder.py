"""What turns text into vectors."""

import math
from collections.abc import Sequence
from typing import Protocol

from chatledger.errors import Unavailable

Vector = list[float]


class EmbedderDown(Unavailable):
    """The embedder gave no usable vectors. Recall goes on by full text."""

    code = "embedder_down"


class Embedder(Protocol):
    """A model of meaning."""

    name: str
    """Vectors are compared only with others that were made under the same name."""

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A unit vector for each text, or `EmbedderDown`."""

    async def aclose(self) -> None:
        """Let go of what it holds."""


def unit(vector: Vector) -> Vector:
    """The same direction, with a length of one."""
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise EmbedderDown("the embedder gave a vector that has no direction")
    return [value / length for value in vector]

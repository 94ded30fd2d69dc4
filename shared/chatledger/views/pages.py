"""Pages of results."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from chatledger.errors import InvalidInput

MAX_PAGE = 1000

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    """Some results. Pass `next` as `cursor` to get those after them; it is None at the end."""

    items: list[T]
    next: str | None = None


def check_limit(limit: int) -> int:
    """Accept a page size."""
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidInput(f"limit must be from 1 to {MAX_PAGE}, not {limit}")
    return limit


def bad_cursor(cursor: str) -> InvalidInput:
    """The error for a cursor that no page gave out."""
    return InvalidInput(f"cursor {cursor[:80]!r} is not the `next` of a page of this list")


def number_in(cursor: str) -> int:
    """The position that a cursor into one conversation stands for."""
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 10):
        raise bad_cursor(cursor)
    return int(cursor)

"""The small results that routes of several files answer with."""

from typing import TypedDict

from chatledger.domain.values import Json


class Written(TypedDict):
    """The conversation's version after a write."""

    version: int


class Values(TypedDict):
    """A conversation's state slots, or its metadata, by key."""

    values: Json

"""Turning the chunks of one model call into deltas that the log can hold."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from pydantic import BaseModel

from chatledger.domain.deltas import Delta, join
from chatledger.domain.values import Json
from chatledger.models.choice import Choice
from chatledger.models.chunks import (
    Chunk,
    choices_of,
    failure_in,
    index_of,
    usage_in,
    without_failure,
)
from chatledger.models.cleaning import clean, clean_text, expect
from chatledger.models.errors import ProviderError

# Perplexity puts these beside the choices, and repeats them in every chunk.
SOURCES = ("citations", "search_results")


class Assembler:
    """Reads one model call. Call `finish` however the call ends, also after an error."""

    def __init__(self) -> None:
        self.usage: Json | None = None
        self.finish_reason: str | None = None
        self.model: str | None = None
        self._choices: defaultdict[int, Choice] = defaultdict(Choice)
        self._sources: Counter[str] = Counter()
        self._held: Delta = {}

    def feed(self, chunk: str | Chunk | BaseModel | None) -> Delta:
        """What a piece of text, a chunk or a whole completion adds to the answer."""
        if chunk is None:  # The SDK's `delta.content`, in a stream's first or last chunk.
            return {}
        if isinstance(chunk, str):
            return self._choices[0].feed({"text": chunk}, None)
        if isinstance(chunk, BaseModel):
            chunk = chunk.model_dump(exclude_unset=True, by_alias=True, warnings=False)
        if not isinstance(chunk, Mapping):
            raise ProviderError(f"a chunk should be text or an object, not {type(chunk).__name__}")
        if failure := failure_in(chunk):
            self._held = join(self._held, self._read(without_failure(chunk)))
            raise failure
        return self._read(chunk)

    def finish(self) -> Delta:
        """Whatever was held back: the content of an error chunk, or half an emoji, as U+FFFD."""
        delta, self._held = self._held, {}
        for index, choice in self._choices.items():
            delta = join(delta, _of_choice(index, choice.finish()))
        return delta

    def choice(self, index: int) -> Choice:
        """The reader of one choice."""
        return self._choices[index]

    def _read(self, chunk: Chunk) -> Delta:
        if model := expect(chunk.get("model"), str, "model"):
            self.model = clean_text(model)
        if usage := usage_in(chunk):  # Some servers repeat a running total, so never add them up.
            self.usage = clean(expect(usage, dict, "usage"))
        delta = self._new_sources(chunk)
        for choice in choices_of(chunk):
            delta = join(delta, self._read_choice(choice, chunk.get("id")))
        return delta

    def _read_choice(self, choice: Json, completion_id: object) -> Delta:
        index = index_of(choice)
        reason = clean_text(expect(choice.get("finish_reason"), str, "finish_reason"))
        if reason and index == 0:
            self.finish_reason = reason
        return _of_choice(index, self._choices[index].feed(choice, completion_id), reason)

    def _new_sources(self, chunk: Chunk) -> Delta:
        other = {}
        for name in SOURCES:
            sources, seen = chunk.get(name), self._sources[name]
            if isinstance(sources, list) and len(sources) > seen:
                # The text cites them by position, so the list only ever grows.
                other[name] = clean(sources[seen:])
                self._sources[name] = len(sources)
        return {"other": other} if other else {}


def _of_choice(index: int, delta: Delta, finish_reason: str = "") -> Delta:
    if index == 0:
        return delta
    choice = {**delta, "finish_reason": finish_reason} if finish_reason else delta
    return {"choices": [{"index": index, **choice}]} if choice else {}

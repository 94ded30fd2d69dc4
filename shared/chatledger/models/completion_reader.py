"""Reading a chat completion, which is what every call that the ledger makes itself gets."""

from typing import Literal

import msgspec
from msgspec import Struct

from chatledger.domain.deltas import Delta
from chatledger.models.answers import AnswerReader
from chatledger.models.assembly import DeltaAssembler
from chatledger.models.chunks import (
    choices_of,
    failure_in,
    has_output,
    index_of,
    provider_error,
    without_failure,
)
from chatledger.models.sse import DONE, Frame


class _TextDelta(Struct, forbid_unknown_fields=True, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    role: str | None = None
    refusal: None = None
    tool_calls: None = None


class _TextChoice(Struct, gc=False):
    delta: _TextDelta
    index: Literal[0] = 0
    finish_reason: None = None
    message: None = None
    text: None = None
    usage: None = None
    error: None = None


class _TextChunk(Struct, gc=False):
    """A chunk that adds text and nothing else: any other field that the assembler reads is null."""

    choices: tuple[_TextChoice]
    model: str | None = None
    usage: None = None
    error: None = None
    x_groq: None = None
    citations: None = None
    search_results: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode


class CompletionReader(AnswerReader):
    """Reads chunks, or a whole completion."""

    announces = False

    def __init__(self) -> None:
        super().__init__()
        self._assembler = DeltaAssembler()
        self._finished: dict[int, bool] = {}

    @property
    def is_whole(self) -> bool:
        """After each choice's finish reason, only the usage can be missing."""
        return self.is_done or (bool(self._finished) and all(self._finished.values()))

    def read(self, frame: Frame) -> Delta:
        if self.has_begun and not frame.event and (delta := self._read_text(frame)):
            self.progress += 1
            return delta
        self.is_done |= frame.data == DONE.data
        is_named = frame.event not in (b"", b"message", b"error")
        if frame.is_empty or (is_named and not frame.data.startswith(b"{")):
            return {}
        chunk = frame.json()
        self.failure = failure_in(chunk)
        if frame.event == b"error":
            self.failure = self.failure or provider_error(chunk)
        elif frame.is_body and not (self.failure or choices_of(chunk)):
            self.failure = provider_error({"message": "no choices", **chunk})
        if self.failure:
            self.is_done, chunk = True, without_failure(chunk)
        for choice in choices_of(chunk):
            index = index_of(choice)
            self._finished[index] = self._finished.get(index) or bool(choice.get("finish_reason"))
        if has_output(chunk):
            self.has_begun = True
            self.progress += 1
        delta = self._assembler.feed(chunk)
        self.call = self._assembler.call
        return delta

    def finish(self) -> Delta:
        return self._assembler.finish()

    def _read_text(self, frame: Frame) -> Delta:
        """Nearly every chunk is a piece of text, and is read this way in a fraction of the time."""
        try:
            chunk = _decode_text_chunk(frame.data)
        except (ValueError, RecursionError):
            return {}
        piece, first = chunk.choices[0].delta, self._assembler.choice(0)
        if chunk.model != self.call.model or 0 not in self._finished:
            return {}
        if piece.reasoning_content:
            return first.feed({"delta": msgspec.structs.asdict(piece)}, None)
        return first.feed_text(piece.content) if piece.content else {}

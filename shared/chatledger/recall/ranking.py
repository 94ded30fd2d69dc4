"""One order from every sign of relevance: a message's own, and those of what surrounds it."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from operator import mul
from typing import NamedTuple, TypeVar

from chatledger.recall.query import Query
from chatledger.recall.text_index import TextIndex, terms
from chatledger.recall.transcript import MessageRef, Transcript

NEAREST_PASSAGES = 200  # How many to ask of the vector index.
CANDIDATES = 200  # How many to take of the matches by words, and again of those by date.
_NEARBY = ((0, 1.0), (-1, 0.8), (-2, 0.7), (-3, 0.4), (1, 0.6), (2, 0.4))
"""What a term is worth to a message, by the distance of the neighbour that holds it."""
_SHORT_TERMS, _AMPLE_TERMS, _LONG_TERMS = 15, 30, 60

Key = TypeVar("Key")


class PassageMatch(NamedTuple):
    """A passage near the query, by cosine similarity."""

    message: MessageRef
    similarity: float


class Signs(NamedTuple):
    """The signs that a message is relevant, each from 0 to 1."""

    words: float
    nearby_words: float
    """The query's terms, each taken from the message or from the neighbour that has it best."""
    conversation_words: float
    asked_words: float
    """They are in a question that the message before it asks."""
    continued_words: float
    """They are in the message two before it, which its own speaker usually wrote."""
    speaker: float
    date: float
    kind: float
    """It tells a time if the query asks when, or holds a name if it asks who or where."""
    early: float
    """A conversation's first messages state the facts that later ones refer to."""
    length: float
    asks: float
    """It matches by asking, and so holds no answer."""
    meaning: float
    conversation_meaning: float
    asked_meaning: float
    continued_meaning: float


# Fitted to the tuning sets of benchmarks/cases/recall.py, and rounded. Short lines lean on their
# neighbours, and long messages stand alone.
_WEIGHTS = {  #             By full text  With an embedder
    #                       short  long   short  long
    "words":                (3.3,  5.0,   1.9,   3.3),
    "nearby_words":         (1.6,  0.0,   1.1,   0.0),
    "conversation_words":   (2.3,  2.7,   0.2,   0.5),
    "asked_words":          (2.8,  1.0,   1.8,   0.0),
    "continued_words":      (1.4,  0.0,   0.8,   0.0),
    "speaker":              (3.9,  3.9,   3.9,   3.9),
    "date":                 (3.8,  3.0,   3.8,   3.0),
    "kind":                 (2.0,  1.5,   1.5,   1.5),
    "early":                (1.4,  1.5,   1.3,   1.5),
    "length":               (1.0,  0.0,   1.5,   0.0),
    "asks":                 (-1.9, 0.0,   -2.1,  0.0),
    "meaning":              (0.0,  0.0,   3.8,   2.5),
    "conversation_meaning": (0.0,  0.0,   2.7,   2.4),
    "asked_meaning":        (0.0,  0.0,   1.7,   0.0),
    "continued_meaning":    (0.0,  0.0,   1.5,   0.0),
}  # fmt: skip
_COLUMNS = list(zip(*map(_WEIGHTS.__getitem__, Signs._fields), strict=True))


def _weights(mean_length: float, *, by_meaning: bool) -> list[float]:
    """The worth of each sign in a conversation whose messages have this many terms."""
    short, long = _COLUMNS[2:] if by_meaning else _COLUMNS[:2]
    share = min(max((mean_length - _SHORT_TERMS) / (_LONG_TERMS - _SHORT_TERMS), 0.0), 1.0)
    return [first + share * (second - first) for first, second in zip(short, long, strict=True)]


class Ranking:
    """Ranks a scope's messages for one query. Without an embedder, `nearest` is empty."""

    def __init__(
        self,
        query: Query,
        transcript: Transcript,
        words: TextIndex,
        nearest: Sequence[PassageMatch],
    ) -> None:
        self._query, self._transcript, self._index = query, transcript, words
        self._words = words.search(terms(query.topic))
        self._nearness = cache(query.period.nearness) if query.period else None
        # Measured from the last passage, since each embedder has its own idea of unrelated.
        ascending = sorted(nearest, key=lambda match: match.similarity)
        above = [(ref, value - ascending[0].similarity) for ref, value in ascending]
        self._meaning = _scaled({transcript.number(ref): value for ref, value in above})
        self._conversation_meaning = _scaled({ref.conversation: value for ref, value in above})
        self._conversation_words = _scaled(self._words.conversations)

    def best(self, limit: int, excluding: str) -> list[tuple[MessageRef, float]]:
        """The best messages with their scores, outside the conversation with this key."""

        @cache
        def weights(conversation: str) -> list[float]:
            return _weights(self._index.mean_length(conversation), by_meaning=bool(self._meaning))

        scored = (
            (sum(map(mul, weights(ref.conversation), signs)), ref)
            for ref, signs in self.signs(excluding)
        )
        return [(ref, score) for score, ref in heapq.nlargest(limit, scored)]

    def signs(self, excluding: str) -> Iterator[tuple[MessageRef, Signs]]:
        """Each candidate with its signs."""
        query, index, words, meaning = self._query, self._index, self._words, self._meaning
        numbers = self._candidates(excluding)
        nearby = _scaled(self._nearby_words(numbers))
        best = max((words.messages.get(number, 0.0) for number in numbers), default=0.0) or 1.0

        def asked(number: int) -> tuple[float, float]:
            """How well the questions in a message match, by words and by meaning."""
            by_words = words.questions.get(number, 0.0) / best
            return by_words, meaning.get(number, 0.0) * index.asking.get(number, 0.0)

        for number in numbers:
            line = self._transcript.lines[number]
            asked_words, asked_meaning = asked(number - 1)
            is_timely = query.asks_when and line.tells_time
            yield (
                line.ref,
                Signs(
                    words=words.messages.get(number, 0.0) / best,
                    nearby_words=nearby[number],
                    conversation_words=self._conversation_words.get(line.ref.conversation, 0.0),
                    asked_words=asked_words,
                    continued_words=words.messages.get(number - 2, 0.0) / best,
                    speaker=query.is_about(line),
                    date=self._nearness(line.day) if self._nearness else 0.0,
                    kind=is_timely or (query.asks_for_a_name and line.has_proper_noun),
                    early=1 / (1 + line.ref.position // 2),
                    length=math.log(1 + min(index.lengths[number], _AMPLE_TERMS), 1 + _AMPLE_TERMS),
                    asks=max(asked(number)),
                    meaning=meaning.get(number, 0.0),
                    conversation_meaning=self._conversation_meaning.get(line.ref.conversation, 0.0),
                    asked_meaning=asked_meaning,
                    continued_meaning=meaning.get(number - 2, 0.0),
                ),
            )

    def _candidates(self, excluding: str) -> list[int]:
        """The matches, and those few of their neighbours that may answer without matching.

        Those are replies to a question, and the lines of a speaker whom the query names.
        """
        lines, scores = self._transcript.lines, self._words.messages

        def is_allowed(number: int) -> bool:
            return number in lines and lines[number].ref.conversation != excluding

        best_first = sorted(scores, key=scores.__getitem__, reverse=True)
        matches = {*islice(filter(is_allowed, best_first), CANDIDATES), *self._meaning}
        near = (number + step for number in matches for step in (0, 1))
        neighbours = {number + 1 for number in near if number in self._index.asking}
        if self._query.names_a_speaker:
            around = lines.keys() & {number - step for number in matches for step, _ in _NEARBY}
            neighbours.update(number for number in around if self._query.is_about(lines[number]))
        dated = islice(filter(is_allowed, self._of_the_named_day()), CANDIDATES)
        return list(filter(is_allowed, {*matches, *neighbours, *dated}))

    def _of_the_named_day(self) -> Iterator[int]:
        if (period := self._query.period) and period.day:
            for day, numbers in self._transcript.days.items():
                if period.holds(day):
                    yield from numbers

    def _nearby_words(self, numbers: Sequence[int]) -> dict[int, float]:
        total = dict.fromkeys(numbers, 0.0)
        within_reach = {number + step for number in numbers for step, _ in _NEARBY}
        for scores in self._words.by_term:
            best: dict[int, float] = {}
            for holder in within_reach & scores.keys():
                for step, worth in _NEARBY:
                    if (value := worth * scores[holder]) > best.get(holder - step, 0.0):
                        best[holder - step] = value
            for number in best.keys() & total.keys():
                total[number] += best[number]
        return total


def _scaled(scores: Mapping[Key, float]) -> dict[Key, float]:
    """The same scores, with the best at 1."""
    best = max(scores.values(), default=0.0) or 1.0
    return {key: score / best for key, score in scores.items()}

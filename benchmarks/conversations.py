"""Seeded conversations. The same seed gives the same text, in any process."""

import random
from functools import cache
from itertools import accumulate
from typing import NamedTuple

Message = dict[str, str]

_COMMON = (
    "the of and to a in is you that it for on with as are this be can or have your not if by "
    "will from at an we but more use which one when how what about also would should each"
)
_VOCABULARY_SIZE = 20_000
_QUESTION_WORDS = 20  # Medians. Lengths are log-normal, as in real chats: a few are much longer.
_ANSWER_WORDS = 100
_MOST_WORDS = 1500


class Exchange(NamedTuple):
    question: str
    answer: str


def exchanges(seed: str, count: int) -> list[Exchange]:
    """Questions of about 160 characters on average, and answers of about 750."""
    rng = random.Random(seed)
    return [Exchange(_text(rng, _QUESTION_WORDS), _text(rng, _ANSWER_WORDS)) for _ in range(count)]


def messages(seed: str, count: int) -> list[Message]:
    """A transcript of an even number of messages."""
    return [
        {"role": role, "content": content}
        for exchange in exchanges(seed, count // 2)
        for role, content in zip(("user", "assistant"), exchange, strict=True)
    ]


def transcripts(seed: str, count: int, length: int) -> dict[str, list[Message]]:
    """Conversations of `length` messages, by session."""
    return {f"{seed}-{n}": messages(f"{seed}-{n}", length) for n in range(count)}


def tokens(seed: str, count: int) -> list[str]:
    """An answer as a model streams it, a word at a time."""
    return [f" {word}" for word in _words(random.Random(seed), count)]


def word(rank: int) -> str:
    """A word of their language. The commonest has rank 0."""
    return _vocabulary()[0][rank]


def _text(rng: random.Random, median_words: int) -> str:
    count = min(_MOST_WORDS, 1 + int(median_words * rng.lognormvariate(0, 0.7)))
    return " ".join(_words(rng, count)).capitalize() + "."


def _words(rng: random.Random, count: int) -> list[str]:
    words, weights = _vocabulary()
    return rng.choices(words, cum_weights=weights, k=count)


@cache
def _vocabulary() -> tuple[list[str], list[float]]:
    """Words by Zipf's law, so that compression and full-text search meet a language's skew."""
    rng, words = random.Random(0), _COMMON.split()
    syllables = [consonant + vowel for consonant in "bcdfghlmnprstvw" for vowel in "aeiou"]
    while len(words) < _VOCABULARY_SIZE:
        words.append("".join(rng.choices(syllables, k=rng.randint(2, 4))))
    return words, list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

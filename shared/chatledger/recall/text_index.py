"""BM25 over one user's messages, in memory, so that every database ranks alike."""

import heapq
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

from chatledger.recall.matches import MessageRef, TextMatches

CANDIDATES = 200
SATURATION = 1.2  # BM25's k1.
LENGTH_PENALTY = 0.75  # BM25's b.
PAIR_WEIGHT = 0.4
# These bound the work for a long query, which keeps its rarest terms.
MAX_QUERY_TERMS = 32
MAX_OCCURRENCES = 30_000

Key = TypeVar("Key")


class TextIndex:
    """Grows by `add`. To forget a message, build a new index."""

    def __init__(self) -> None:
        self._messages: list[MessageRef] = []
        self._conversations: list[str] = []
        self._phrases: list[str] = []
        self._occurrences: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self._message_lengths: Counter[int] = Counter()
        self._conversation_lengths: Counter[str] = Counter()
        self._length = 0

    def add(self, message: MessageRef, terms: Sequence[str]) -> None:
        """Index a message under its terms."""
        number = len(self._messages)
        self._messages.append(message)
        self._conversations.append(message.conversation)
        self._phrases.append(f" {' '.join(terms)} ")
        self._message_lengths[number] = len(terms)
        self._conversation_lengths[message.conversation] += len(terms)
        self._length += len(terms)
        for term in terms:
            self._occurrences[term].append(number)

    def search(self, query: Sequence[str], *, excluding: str | None = None) -> TextMatches:
        """Score the query's terms everywhere but in the conversation `excluding`."""
        messages: defaultdict[int, float] = defaultdict(float)
        conversations: defaultdict[str, float] = defaultdict(float)
        counts = {term: Counter(self._occurrences[term]) for term in self._rarest(query)}
        for term, by_message in counts.items():
            self._score(messages, by_message, self._message_lengths)
            by_conversation = Counter(map(self._conversations.__getitem__, self._occurrences[term]))
            self._score(conversations, by_conversation, self._conversation_lengths)
        for first, second in self._pairs(query, counts):
            by_message = self._count_phrase(f" {first} {second} ", counts[first], counts[second])
            self._score(messages, by_message, self._message_lengths, PAIR_WEIGHT)
        allowed = (number for number in messages if self._conversations[number] != excluding)
        best = heapq.nlargest(CANDIDATES, allowed, key=messages.__getitem__)
        return TextMatches(
            {self._messages[number]: messages[number] for number in best},
            {name: score for name, score in conversations.items() if name != excluding},
        )

    def _rarest(self, query: Sequence[str]) -> list[str]:
        known = self._occurrences.keys() & query
        sizes = sorted((len(self._occurrences[term]), term) for term in known)
        chosen: list[str] = []
        total = 0
        for size, term in sizes[:MAX_QUERY_TERMS]:
            total += size
            if chosen and total > MAX_OCCURRENCES:
                break
            chosen.append(term)
        return chosen

    @staticmethod
    def _pairs(query: Sequence[str], chosen: Mapping[str, object]) -> list[tuple[str, str]]:
        pairs = {(a, b) for a, b in pairwise(query) if a in chosen and b in chosen}
        return sorted(pairs)[:MAX_QUERY_TERMS]

    def _count_phrase(self, phrase: str, first: Counter[int], second: Counter[int]) -> Counter[int]:
        both = first.keys() & second.keys()
        return +Counter({number: self._phrases[number].count(phrase) for number in both})

    def _score(
        self,
        scores: defaultdict[Key, float],
        counts: Counter[Key],
        lengths: Counter[Key],
        weight: float = 1.0,
    ) -> None:
        """Add one term's BM25 to the score of each text that holds it."""
        rarity = weight * math.log((len(lengths) + 1) / (len(counts) + 0.5))
        base = SATURATION * (1 - LENGTH_PENALTY)
        slope = SATURATION * LENGTH_PENALTY * len(lengths) / self._length
        for key, count in counts.items():
            scores[key] += rarity * count / (count + base + slope * lengths[key])

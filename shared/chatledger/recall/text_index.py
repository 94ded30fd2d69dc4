"""BM25 over one user's messages, in memory, so that every database ranks alike."""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from itertools import filterfalse, pairwise
from typing import NamedTuple, TypeVar

from chatledger.domain.words import MAX_WORD_CHARS, SPACED_WORD, UNSPACED, fold

MAX_TEXT_CHARS = 160_000
"""How much of a message is indexed. As JSON it fits in a row, whatever its characters."""
_RUN = re.compile(rf"([{UNSPACED}]+)|({SPACED_WORD})")
_QUESTION = re.compile(r"(?<![^.!?\n\u3002\uff01\uff1f])[^.!?\n\u3002\uff01\uff1f]++[?\uff1f]")
_QUESTION_CHARS = 1000  # What the next message answers stands near the end.
_PLURAL = re.compile(r"(?<=..[^su])s$")
_ENDING = re.compile(r"(.*[aeiouy].*?)(?<=...)(?:ing|(?<!e)ed)$")
_TAIL = re.compile(r"(?<=.([b-df-hj-np-tv-z]))\1e?$|(?<=...)e$")  # A doubled consonant, a mute e.
_STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing don for from had has have having he her here hers him his how i
    if in into is it its just ll m many me might more most much my myself no not of on or our ours
    re s she should so some such t than that the their them then there these they this those to
    too us ve very was we were what when where which while who whom why will with would you your
    yours 的 了 是 我 你 他 她 它 们 在 和 吗 呢 吧 啊 这 那 有 过 什 么 什么 の は が を に で と
    """.split()  # noqa: SIM905 - A list would take a line for each word.
)
_SAME_WORDS = """
    go went gone goes, make made, take took taken, give gave given, get got, buy bought, win won,
    meet met, run ran, see saw seen, find found, write wrote written, teach taught, lose lost,
    build built, sell sold, feel felt, begin began, break broke broken, eat ate, fly flew,
    drive drove, grow grew, speak spoke, think thought, bring brought, fall fell, hold held,
    spend spent, send sent, choose chose, sing sang, swim swam, draw drew drawn, tell told,
    pay paid, child children kid kids, father dad, mother mom mum, favorite favourite
"""
_USUAL_FORMS = {word: same[0] for same in map(str.split, _SAME_WORDS.split(",")) for word in same}


def terms(text: str) -> list[str]:
    """Return the terms of `text` in order, up to its limit. No term holds white space."""
    found: list[str] = []
    for unspaced, word in _RUN.findall(fold(text[:MAX_TEXT_CHARS])):
        if unspaced:
            found += [gram for gram in _grams(unspaced) if gram not in _STOP_WORDS]
        elif word not in _STOP_WORDS:
            found.append(_stem(word[:MAX_WORD_CHARS]))
    return found


def _grams(run: str) -> list[str]:
    """Most Chinese words have two characters, and some have one."""
    return [*run, *(first + second for first, second in pairwise(run))]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    """Give English inflections one spelling: hike, hikes, hiked and hiking all become "hik"."""
    if not word.isalpha():
        return word
    word = _PLURAL.sub("", _USUAL_FORMS.get(word, word))
    if inflected := _ENDING.match(word):
        word = inflected[1]
    word = _TAIL.sub("", word)
    return word[:-1] + "i" if word.endswith("y") else word


SATURATION = 1.2  # BM25's k1.
LENGTH_PENALTY = 0.75  # BM25's b.
PAIR_WEIGHT = 0.4
# These bound the work for a long query, which keeps its rarest terms.
MAX_QUERY_TERMS = 32
MAX_OCCURRENCES = 30_000

Key = TypeVar("Key")


class TextMatches(NamedTuple):
    """BM25 scores. Messages go by their numbers."""

    by_term: list[dict[int, float]]
    messages: dict[int, float]
    questions: dict[int, float]
    """The part of a message's score that comes from the questions that it asks."""
    conversations: dict[str, float]
    """Each is read as one text."""


class TextIndex:
    """The terms of messages that the caller has numbered."""

    def __init__(self) -> None:
        self.lengths: Counter[int] = Counter()
        self.asking: dict[int, float] = {}
        """For each message that asks something, the share of its terms that are in questions."""
        self._conversations: dict[int, str] = {}
        self._phrases: dict[int, str] = {}
        self._questions: dict[int, str] = {}
        self._occurrences: defaultdict[str, array[int]] = defaultdict(lambda: array("Q"))
        self._conversation_lengths: Counter[str] = Counter()
        self._conversation_sizes: Counter[str] = Counter()
        self._length = 0

    def add(self, number: int, conversation: str, text: str) -> None:
        """Index a message under its terms."""
        found = terms(text)
        self._conversations[number] = conversation
        self._phrases[number] = f" {' '.join(found)} "
        self.lengths[number] = len(found)
        self._conversation_lengths[conversation] += len(found)
        self._conversation_sizes[conversation] += 1
        self._length += len(found)
        for term in found:
            self._occurrences[term].append(number)
        if questions := _QUESTION.findall(text[-_QUESTION_CHARS:]):
            asked = terms(" ".join(questions))
            self._questions[number] = f" {' '.join(asked)} "
            self.asking[number] = len(asked) / len(found) if found else 1.0

    def remove(self, numbers: Set[int]) -> None:
        """Leave the index as if it had never held these messages."""
        for term in {term for number in numbers for term in self._phrases.pop(number).split()}:
            if kept := array("Q", filterfalse(numbers.__contains__, self._occurrences.pop(term))):
                self._occurrences[term] = kept
        for number in numbers:
            conversation, length = self._conversations.pop(number), self.lengths.pop(number)
            self._questions.pop(number, None)
            self.asking.pop(number, None)
            self._length -= length
            self._conversation_lengths[conversation] -= length
            self._conversation_sizes[conversation] -= 1
            if not self._conversation_sizes[conversation]:
                del self._conversation_lengths[conversation]

    def mean_length(self, conversation: str) -> float:
        """How many terms the conversation's messages have on average."""
        return self._conversation_lengths[conversation] / self._conversation_sizes[conversation]

    def search(self, query: Sequence[str]) -> TextMatches:
        """Score the query's terms, and the pairs of them that stand together."""
        by_term: list[dict[int, float]] = []
        messages: defaultdict[int, float] = defaultdict(float)
        questions: defaultdict[int, float] = defaultdict(float)
        conversations: defaultdict[str, float] = defaultdict(float)
        counts = {term: Counter(self._occurrences[term]) for term in self._rarest(query)}
        for term, by_message in counts.items():
            by_term.append(scores := self._scores(by_message, self.lengths))
            _add(messages, scores)
            for number in scores.keys() & self._questions.keys():
                questions[number] += scores[number] * (f" {term} " in self._questions[number])
            by_conversation = Counter(map(self._conversations.__getitem__, self._occurrences[term]))
            _add(conversations, self._scores(by_conversation, self._conversation_lengths))
        for first, second in self._pairs(query, counts):
            by_message = self._count_phrase(f" {first} {second} ", counts[first], counts[second])
            _add(messages, self._scores(by_message, self.lengths, PAIR_WEIGHT))
        return TextMatches(by_term, messages, questions, conversations)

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

    def _scores(
        self, counts: Counter[Key], lengths: Counter[Key], weight: float = 1.0
    ) -> dict[Key, float]:
        """One term's BM25 in each text that holds it."""
        rarity = weight * math.log((len(lengths) + 1) / (len(counts) + 0.5))
        base = SATURATION * (1 - LENGTH_PENALTY)
        slope = SATURATION * LENGTH_PENALTY * len(lengths) / self._length
        return {key: rarity * n / (n + base + slope * lengths[key]) for key, n in counts.items()}


def _add(totals: defaultdict[Key, float], scores: Mapping[Key, float]) -> None:
    for key, score in scores.items():
        totals[key] += score

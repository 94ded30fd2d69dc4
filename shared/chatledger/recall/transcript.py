"""What a scope's messages are, apart from their words: who spoke, when, and after whom."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from chatledger.domain.words import fold

NAME = r"[A-ZÀ-ÖØ-ÞΑ-ΩА-Я][^\W\d_]{1,30}"
GREETING = r"\b(?i:hi|hey|hello|thanks),? "
MONTHS = "january february march april may june july august september october november december"

_READ_CHARS = 2000
_PLACES = 2**32
_LEAST_GREETINGS = 3
_PREFIX = re.compile(rf"(?:[\[(][^\n\])]{{1,40}}[\])] ?)?({NAME})(?: {NAME}){{0,2}}: ")
_GREETS = re.compile(rf"{GREETING}({NAME})")
_FIRST_WORD = re.compile(r"[^\W\d_]+")
_PROPER_NOUN = re.compile(r"(?<=[a-z] )[A-Z][a-z]")
_TIME = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|years|months|weeks|(?:19|20)\d\d"
    r"|(?:last|next|this) (?:night|week|weekend|month|year|summer|spring|winter|fall|autumn)"
    rf"|(?:mon|tues|wednes|thurs|fri|satur|sun)day|{'|'.join(MONTHS.replace('may', '').split())})\b"
)


class MessageRef(NamedTuple):
    """A conversation's key, and a place among its indexed messages, counted from 0."""

    conversation: str
    position: int
    from_user: bool


class Line(NamedTuple):
    """One message, without its text. Names are first names, folded."""

    ref: MessageRef
    day: date
    speaker: str
    is_named: bool
    """The speaker is the message's `name`, and no guess from its text."""
    greets: str
    tells_time: bool
    has_proper_noun: bool


def read_line(ref: MessageRef, day: date, name: str, text: str) -> Line:
    """The speaker is the message's `name`, or else a prefix such as "Ada: "."""
    prefix = _PREFIX.match(text)
    said = text[prefix.end() if prefix else 0 : _READ_CHARS]
    speaker = _FIRST_WORD.search(name or (prefix[1] if prefix else ""))
    greeting = _GREETS.match(said)
    return Line(
        ref,
        day,
        speaker=fold(speaker[0]) if speaker else "",
        is_named=bool(name),
        greets=fold(greeting[1]) if greeting else "",
        tells_time=bool(_TIME.search(said.lower())),
        has_proper_noun=bool(_PROPER_NOUN.search(said)),
    )


class Transcript:
    """A scope's lines. Neighbours in a conversation, and no others, have consecutive numbers."""

    def __init__(self) -> None:
        self.lines: dict[int, Line] = {}
        self.days: defaultdict[date, list[int]] = defaultdict(list)
        self.speakers: set[str] = set()
        """A prefix counts once it has taken turns with another, so "Note: " is no speaker."""
        self._greetings: Counter[tuple[str, bool]] = Counter()
        self._starts: dict[str, int] = {}

    def number(self, ref: MessageRef) -> int:
        """What the message is called here and in the text index."""
        return self._starts.setdefault(ref.conversation, len(self._starts) * _PLACES) + ref.position

    def add(self, line: Line) -> int:
        """Take in the next line of a conversation, and return its number."""
        number = self.number(line.ref)
        self.lines[number] = line
        self.days[line.day].append(number)
        before = self.lines.get(number - 1)
        if line.is_named:
            self.speakers.add(line.speaker)
        elif before and line.speaker and before.speaker not in ("", line.speaker):
            self.speakers |= {line.speaker, before.speaker}
        if line.greets:
            self._greetings[line.greets, line.ref.from_user] += 1
        return number

    def remove(self, numbers: Iterable[int]) -> None:
        """Forget these lines, and all that was learned from them."""
        kept = [self.lines[number] for number in sorted(self.lines.keys() - numbers)]
        for learned in (self.lines, self.days, self.speakers, self._greetings):
            learned.clear()
        for line in kept:
            self.add(line)

    def greeted_as(self, name: str) -> bool | None:
        """Whether it is the user whom the other side keeps greeting by this name, if either."""
        by_user, by_assistant = self._greetings[name, True], self._greetings[name, False]
        return by_assistant > by_user if abs(by_assistant - by_user) >= _LEAST_GREETINGS else None

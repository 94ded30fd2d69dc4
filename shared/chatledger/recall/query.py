"""Reading a question: whose words it asks for, from which days, and about what."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from chatledger.domain.words import fold
from chatledger.recall.text_index import terms
from chatledger.recall.transcript import GREETING, MONTHS, NAME, Line, Transcript

_ASKS_FOR_A_REPLY = re.compile(
    r"\byou(?:'ve|'d| had| have| once| also| \w{3,12}ly)? "
    r"(?:\w{2,12}[^e\W]ed|said|told|gave|wrote|made|sent|showed)\b"
    r"|\bdid you\b|\byour (?:\w+ )?(?:answer|advice|suggestion|recommendation)"
    r"|\b(?:previous|last|earlier|our) (?:chat|conversation|discussion)"
    r"|\bwe (?:discussed|talked)\b"
    r"|(?<![和给跟向对诉])你.{0,6}(?:推荐|建议|说|告诉|提到)我?[过的了]",
    re.IGNORECASE,
)
_ASKS_FOR_OWN_WORDS = re.compile(r"\bI (?:told|said|mentioned|say|tell|mention)\b", re.IGNORECASE)
_ASKS_WHEN = re.compile(r"(?i)^when\b|\bhow long\b|\b(?:what|which) (?:year|month|date|day)\b")
_ASKS_FOR_A_NAME = re.compile(r"^(?:where|who|which)\b|\bname", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me)\b")
_MENTION = re.compile(rf"(?P<greeting>{GREETING})?\b(?P<name>{NAME})(?:['\u2019]s)?\b")

_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS.split(), 1)}
_MONTH = rf"(?P<month>{'|'.join([*MONTHS.split(), *_MONTH_NUMBERS, 'sept'])})\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATES = [
    re.compile(spelling, re.IGNORECASE)
    for spelling in (
        rf"\b{_YEAR}[-/](?P<month>\d\d?)[-/]{_DAY}",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"\b(?:in|of|during|last|early|late) {_MONTH}",
        rf"(?:{_YEAR}年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?",
        rf"\b(?:in|of|during) {_YEAR}\b",
    )
]
_TOLD_WITHIN_DAYS = 7


class Period(NamedTuple):
    """A day, a month or a year. What the question leaves out is 0."""

    year: int
    month: int
    day: int

    def nearness(self, day: date) -> float:
        """1 within the period. Half just after it, since people tell of things afterwards."""
        if self.holds(day):
            return 1.0
        # The day before counts too: days are in UTC, and the asker may not be.
        near = range(-1, _TOLD_WITHIN_DAYS + 1) if date.min.year < day.year < date.max.year else ()
        return 0.5 * any(self.holds(day - timedelta(days)) for days in near)

    def holds(self, day: date) -> bool:
        """Whether the day is within the period."""
        return all(
            wanted in (0, actual)
            for wanted, actual in zip(self, (day.year, day.month, day.day), strict=True)
        )


def period_in(text: str) -> Period | None:
    """The most exact date that the text names."""
    found = next(filter(None, (spelling.search(text) for spelling in _DATES)), None)
    if found is None:
        return None
    year, month, day = (found.groupdict().get(part) or "0" for part in Period._fields)
    return Period(int(year), int(month) if month.isdigit() else _month_number(month), int(day))


def _month_number(name: str) -> int:
    return _MONTH_NUMBERS.get(fold(name)[:3], 0)


@dataclass(frozen=True, slots=True)
class Query:
    """A question, as the ranking reads it."""

    topic: str
    """Its text without the speakers' names, which would find whoever addresses them."""
    speakers: frozenset[str]
    from_user: bool | None
    """Which side it asks about, unless it names a speaker instead."""
    names_a_speaker: bool
    period: Period | None
    asks_when: bool
    asks_for_a_name: bool

    def is_about(self, line: Line) -> float:
        """How surely it asks about the one who spoke this line, from 0 to 1."""
        if line.speaker in self.speakers:
            return 1.0
        if line.ref.from_user != self.from_user:
            return 0.0
        # "We talked about ..." may as well lead up to a question about the user's own words.
        return 1.0 if self.from_user or self.names_a_speaker else 0.5


def read_query(text: str, transcript: Transcript) -> Query:
    """People ask about what they said themselves, unless they ask what another said."""
    first_person = bool(_FIRST_PERSON.search(text))
    names: list[str] = []

    def take_speaker(mention: re.Match[str]) -> str:
        name = fold(mention["name"])
        greeted = not first_person and transcript.greeted_as(name) is not None
        is_addressed = mention["greeting"] or (
            mention.start() == 0 and text[mention.end() :][:1] == ","
        )
        if is_addressed or not (name in transcript.speakers or greeted):
            return mention[0]
        # In "What did Ada tell Bob?" it is Ada who spoke.
        if not names or text.endswith((" and ", " or "), 0, mention.start()):
            names.append(name)
        return ""

    topic = _MENTION.sub(take_speaker, text)
    speakers = frozenset(transcript.speakers.intersection(names))
    from_user: bool | None
    if first_person or not names:
        from_user = not _ASKS_FOR_A_REPLY.search(text) or bool(_ASKS_FOR_OWN_WORDS.search(text))
    else:
        sides = {transcript.greeted_as(name) for name in names if name not in speakers}
        from_user = sides.pop() if len(sides) == 1 else None
    return Query(
        topic if terms(topic) else text,
        speakers,
        from_user,
        names_a_speaker=bool(names),
        period=period_in(text),
        asks_when=bool(_ASKS_WHEN.search(text)),
        asks_for_a_name=bool(_ASKS_FOR_A_NAME.search(text)),
    )

"""Standing redactions: rules that recognise a redacted text without holding it.

A rule has a salted hash and a length. Hashing every stretch of a message would be slow, so it also
has the lowest bit of the text's first few bytes, and only the stretches with those bits are hashed.
"""

import re
import secrets
from collections.abc import Iterable, Sequence
from typing import Self

from msgspec import Struct
from pydantic import TypeAdapter

from chatledger.domain import redaction
from chatledger.domain.attachments import attached_again, detached
from chatledger.domain.events import Event
from chatledger.domain.state import ResentMessage
from chatledger.domain.values import Json, clone, sha256

EVENT = TypeAdapter[Event](Event)

_HINT_BYTES = 12
_LOWEST_BIT = bytes(byte & 1 for byte in range(256))
_SEPARATOR = re.compile(r"[\s.\-\u2010-\u2015\u2212]")
_DIGITS_OF_A_NUMBER = 8


class Rule(Struct, frozen=True):
    """Recognises one text. One that `is_number` is also found with its digits spaced otherwise."""

    length: int
    hint: bytes
    salt: bytes
    sha256: str
    is_number: bool

    @classmethod
    def of(cls, text: str) -> Self:
        """The rule for a text."""
        is_number = len(text) <= 64 and sum(map(str.isdigit, text)) >= _DIGITS_OF_A_NUMBER
        data = (_SEPARATOR.sub("", text) if is_number else text).encode()
        salt = secrets.token_bytes(16)
        hint = data[:_HINT_BYTES].translate(_LOWEST_BIT)
        return cls(len(data), hint, salt, sha256(salt + data), is_number)

    def find(self, data: bytes, bits: bytes) -> str | None:
        """Its text, if `data` holds that. `bits` are the lowest bits of `data`."""
        at = -1
        while 0 <= (at := bits.find(self.hint, at + 1)) <= len(data) - self.length:
            if sha256(self.salt + (stretch := data[at : at + self.length])) == self.sha256:
                return stretch.decode()
        return None


def rules_for(texts: Iterable[str]) -> tuple[Rule, ...]:
    """The rules that find these texts, also as JSON spells them."""
    return tuple(Rule.of(each) for text in texts for each in sorted(redaction.spellings(text)))


def found_by(rules: Sequence[Rule], text: str) -> set[str]:
    """The stretches of `text` that the rules recognise, as they are spelled there."""
    found = set[str]()
    for is_number in {rule.is_number for rule in rules}:
        data = (_SEPARATOR.sub("", text) if is_number else text).encode()
        bits = data.translate(_LOWEST_BIT)
        for rule in rules:
            if rule.is_number == is_number and (secret := rule.find(data, bits)):
                spaced = f"{_SEPARATOR.pattern}*".join(map(re.escape, secret))
                found.update(re.findall(spaced, text) if is_number else [secret])
    return found


def messages_found_by(rules: Sequence[Rule], events: redaction.Events) -> list[int]:
    """The ids of the messages in which the rules find something."""
    added = (event for event in events.values() if event.get("message"))
    return [each["id"] for each in added if found_by(rules, redaction.whole_text({0: each}))]


def masked(rules: Sequence[Rule], event: Json) -> Json | None:
    """An event, as JSON, with what the rules find masked. None if they find nothing.

    A rule may be of a text that an earlier one had masked in part, so it looks again after a find.
    """
    events, done = {0: event}, set[str]()
    for _ in rules:
        if not (texts := found_by(rules, redaction.whole_text(events)) - done):
            break
        redaction.redact_texts(events := clone(events), texts)
        done |= texts
    return events[0] if events[0] != event else None


def masked_history(
    rules: Sequence[Rule], history: Sequence[ResentMessage]
) -> Sequence[ResentMessage]:
    """A client's history as the ledger may keep it. It is the same object if nothing is masked."""
    key = tuple(rule.salt for rule in rules)

    def mask(given: ResentMessage) -> ResentMessage:
        if key not in given.memo:
            data: dict[str, str] = {}
            said = detached([given.message, given.original or {}], data)
            event = masked(rules, {"type": "turn.queued", "input": said})
            message, original = attached_again(event["input"], data) if event else (None, None)
            given.memo[key] = message and ResentMessage(0, 0, message, original=original or None)
        return given.memo[key] or given

    kept = [*map(mask, history)] if rules else history
    return history if all(a is b for a, b in zip(kept, history, strict=True)) else kept

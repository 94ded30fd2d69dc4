"""Words as search sees them, in any case and script, and the queries that are made of them."""

import json
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from chatledger.domain.messages import text_of
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput

MAX_WORD_CHARS = 64
MAX_QUERY_CHARS = 1000
_FOLD_CHARS = 1000  # Normalising takes quadratic time on a run of combining marks.
_MAX_TEXT_CHARS = 400_000
_SNIPPET_BEFORE, _SNIPPET_CHARS = 60, 200

UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U000323af"
)
"""Thai and Lao, Myanmar, Khmer, kana, Han and Hangul: spaces do not mark off their words."""
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not letters to `\w`.
SPACED_WORD = rf"(?:[^\W_{UNSPACED}]++|[{_INDIC}])++"
_WORD = re.compile(rf"{SPACED_WORD}|[{UNSPACED}\u2600-\u27bf\U0001f300-\U0001faff]")
_ASCII = bytes(ord(chr(c).lower()) if c < 128 and chr(c).isalnum() else 32 for c in range(256))
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')
_QUERY_PART = re.compile(r'["“”„«»]([^"“”„«»]*)["“”„«»]?(\*?)|([^\s"“”„«»]+)')


def fold(text: str) -> str:
    """The text without case or accents."""
    pieces = (text[start : start + _FOLD_CHARS] for start in range(0, len(text), _FOLD_CHARS))
    plain = (_ACCENTS.sub("", unicodedata.normalize("NFKD", each).casefold()) for each in pieces)
    return "".join(unicodedata.normalize("NFC", each) for each in plain)


def words(text: str) -> list[str]:
    """The folded words of `text`. In a script without spaces, each character counts as one."""
    text = text[:_MAX_TEXT_CHARS]
    found = text.encode().translate(_ASCII).decode().split() if text.isascii() else None
    found = _WORD.findall(fold(text)) if found is None else found
    if max(map(len, found), default=0) > MAX_WORD_CHARS:
        return [word[:MAX_WORD_CHARS] for word in found]
    return found


def searched_text(message: Json) -> tuple[str, str]:
    """What a message says that its user is shown, and the rest: instructions, tools and results."""
    text = text_of(message)
    if message["role"] not in ("user", "assistant"):
        return "", _unescaped(text) if text.lstrip().startswith(("{", "[", '"')) else text
    calls = [message.get("function_call")]
    calls += [
        call.get("function") or call.get("custom") for call in message.get("tool_calls") or ()
    ]
    lines = (
        f"{call.get('name') or ''} {_unescaped(str(call.get('arguments', call.get('input', ''))))}"
        for call in calls
        if isinstance(call, dict)
    )
    refusal, context = message.get("refusal"), (message.get("metadata") or {}).get("context")
    hidden = "\n".join([*lines, context] if isinstance(context, str) else lines)
    return f"{text}\n{refusal}" if isinstance(refusal, str) else text, hidden


def _unescaped(text: str) -> str:
    """JSON may spell any letter as an escape, even half of one."""
    plain = _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text[:_MAX_TEXT_CHARS])
    return plain.encode(errors="replace").decode()


class Phrase(NamedTuple):
    """Words that must follow each other. With `is_prefix`, the last may go on."""

    words: list[str]
    is_prefix: bool

    @property
    def spelling(self) -> str:
        """What it looks like among words that each have a space on both sides."""
        return f" {' '.join(self.words)}{'' if self.is_prefix else ' '}"


@dataclass(frozen=True, slots=True)
class TextQuery:
    """Phrases that one message must all hold, in any order. With none, nothing matches."""

    phrases: list[Phrase]

    @classmethod
    def parse(cls, text: str, *, unfinished: bool = False) -> "TextQuery":
        """Read words, "phrases" and prefixes*. If it is `unfinished`, its last word is a prefix."""
        if len(text) > MAX_QUERY_CHARS:
            raise InvalidInput(f"a search has at most {MAX_QUERY_CHARS:,} characters")
        parts = _QUERY_PART.findall(text + "*" * (unfinished and text[-1:].isalnum()))
        phrases = (
            Phrase(words(quoted or bare), bool(star) or bare.endswith("*"))
            for quoted, star, bare in parts
        )
        return cls([phrase for phrase in phrases if phrase.words])

    def matches(self, *texts: str) -> bool:
        """Whether these texts hold every phrase between them."""
        spelled = "".join(f" {' '.join(words(text))} " for text in texts)
        return bool(self.phrases) and all(each.spelling in spelled for each in self.phrases)

    def snippet(self, text: str) -> tuple[str, list[list[int]]]:
        """The text around the first match, and where each match starts and ends in that."""
        text = text[:_MAX_TEXT_CHARS]
        spans = self._spans(text)
        start = max(spans[0][0] - _SNIPPET_BEFORE, 0) if spans else 0
        if start:
            start = text.find(" ", start, spans[0][0]) + 1 or start
        end, lead = start + _SNIPPET_CHARS, "…" * (start > 0)
        shift = len(lead) - start
        marks = [[first + shift, min(last, end) + shift] for first, last in spans if first < end]
        return lead + text[start:end] + "…" * (end < len(text)), marks

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """The matches from the first one on, as far as a snippet reaches. None overlaps another."""
        if text.isascii():
            folded, origins = text.lower(), [*range(len(text) + 1)]
        else:
            pieces = [*map(_fold_character, text)]
            folded = "".join(pieces)
            origins = [at for at, piece in enumerate(pieces) for _ in piece] + [len(text)]
        found = [*_WORD.finditer(folded)]
        spelled = f" {' '.join(word[0][:MAX_WORD_CHARS] for word in found)} "
        starts = [at for each in self.phrases if (at := spelled.find(each.spelling)) >= 0]
        first = spelled.count(" ", 0, min(starts, default=0))
        near, spans = found[first : first + _SNIPPET_CHARS], list[tuple[int, int]]()
        longest_first = sorted(self.phrases, key=lambda phrase: -len(phrase.words))
        for at, word in enumerate(near):
            for phrase in longest_first:
                run = near[at : at + len(phrase.words)]
                here = f" {' '.join(each[0][:MAX_WORD_CHARS] for each in run)} "
                start = origins[word.start()]
                if here.startswith(phrase.spelling) and (not spans or start >= spans[-1][1]):
                    spans.append((start, max(origins[run[-1].end()], start + 1)))
        return spans


_fold_character = lru_cache(maxsize=20_000)(fold)

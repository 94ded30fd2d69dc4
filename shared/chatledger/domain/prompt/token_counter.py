"""What a message costs in tokens, and cutting one down to a cost."""

from collections.abc import Callable
from operator import mul
from threading import Lock

from cachetools import LRUCache, cached
from msgspec import Struct

from chatledger.domain.deltas import REASONING_FIELDS
from chatledger.domain.messages import attachments, text_of
from chatledger.domain.state import Entry, ShortenedMessage
from chatledger.domain.values import Json, encode, sha256

# The kind of each byte. Beyond ASCII, a character's first byte tells roughly what its script is.
_KINDS = (
    b"\n" * 32  # Control characters, with tab and line ends.
    + b" ...............0000000000......"
    + b".AAAAAAAAAAAAAAAAAAAAAAAAAA....."
    + b".aaaaaaaaaaaaaaaaaaaaaaaaaa....."
    + b"_" * 64  # Continuation bytes, paid for by the first byte.
    + b"LLLLLLLLLLLLLL22CC22222222222222"
    + b"3SS33333333333SS4444444444444444"
)

# In hundredths of a token, fitted to real tokenizers: see benchmarks/tokens.py.
_PRICES = (
    (b"a", 8),
    (b"A", 45),
    (b"0", 100),  # Many vocabularies spell numbers digit by digit.
    (b".", 65),
    (b"\n", 75),
    (b"L", 300),  # Accented Latin letters also stand for the rarer words around them.
    (b"C", 52),  # Cyrillic.
    (b"2", 115),  # Greek, Hebrew, Arabic.
    (b"3", 150),  # Han, kana, Hangul, Thai, Indic scripts.
    (b"S", 180),  # Symbols and rarer scripts.
    (b"4", 300),  # Emoji and rare Han.
    (b" a", 77),
    (b" A", 25),
    (b" 0", 110),
    (b"  ", 22),
    (b".a", 120),
    (b"\na", 77),
    (b"aA", 215),
    (b"a0", 45),
    (b"0a", 75),
    (b"a" * 14, 600),  # Few words are so long: this is a key, a sequence or noise.
)
_FOR_ANY_TEXT = tuple(zip(*_PRICES, strict=True))
_FOR_ASCII = tuple(zip(*(each for each in _PRICES if each[0][0] in _KINDS[:128]), strict=True))


Tokenizer = Callable[[str], int]
"""Counts the tokens of a text."""

REQUEST_TOKENS = 3
MESSAGE_TOKENS = 4
MEDIA_TOKENS = 1600
"""An image, sound or file. Its real cost depends on the provider, not on its bytes."""

_LONGEST_TOKEN = 16
_SAMPLE = 2**20
_BARE = {"role", "content"}
_NOT_TEXT = ("role", "content", "extra_content", "reasoning_opaque", "cache_control")
_REASONING = (*REASONING_FIELDS, "reasoning_details", "thinking_blocks")
_SHOWN_TO_THE_MODEL = ("tools", "functions", "response_format")


def estimate_tokens(text: str) -> int:
    """Return about as many tokens as current models count in `text`, or somewhat more.

    It needs no vocabulary. Tokenizers split where the kind of character changes, so the text is
    reduced to its bytes' kinds ("Hi 42!" becomes "Aa 00."), and each kind and change has a price.
    """
    if not text:
        return 0
    shape = b" " + text.encode(errors="surrogatepass").translate(_KINDS)
    patterns, amounts = _FOR_ASCII if text.isascii() else _FOR_ANY_TEXT
    hundredths: int = sum(map(mul, amounts, map(shape.count, patterns)))
    return -(-hundredths // 100)


class TokenCounter(Struct, frozen=True):
    """A tokenizer, applied to messages. Each message is counted once."""

    tokenizer: Tokenizer = estimate_tokens

    def cost(self, entry: Entry) -> int:
        """The tokens that the message takes in a request."""
        cost: int | None = entry.memo.get(self.tokenizer)
        if cost is None:
            cost = entry.memo[self.tokenizer] = self.message_cost(entry.sent)
        return cost

    def message_cost(self, message: Json) -> int:
        """The tokens of a message. Signatures are not text, and reasoning counts once."""
        count = self._count_repeated if message.get("role") == "system" else self.count
        cost = MESSAGE_TOKENS + count(text_of(message))
        if message.keys() == _BARE and type(message["content"]) is str:
            return cost
        rest = {name: value for name, value in message.items() if value and name not in _NOT_TEXT}
        if thoughts := [_reasoning_text(rest.pop(name)) for name in _REASONING if name in rest]:
            cost += self.count(max(thoughts, key=len))
        if calls := rest.get("tool_calls"):
            rest["tool_calls"] = [
                [call.get("id"), call.get("function") or call.get("custom")] for call in calls
            ]
        if rest:  # A call's arguments are JSON in a string, which the model reads without escapes.
            cost += self.count(encode([*rest.values()]).decode().replace('\\"', '"'))
        return cost + len(attachments(message)) * MEDIA_TOKENS

    def params_cost(self, params: Json) -> int:
        """The tokens of the parameters that a provider puts in the prompt."""
        shown = [params[name] for name in _SHOWN_TO_THE_MODEL if params.get(name)]
        return REQUEST_TOKENS + (self._count_repeated(encode(shown).decode()) if shown else 0)

    def count(self, text: str) -> int:
        """The tokens of a text. One that is far past any budget is judged by its start."""
        if len(text) <= 8 * _SAMPLE:
            return self.tokenizer(text)
        return self.tokenizer(text[:_SAMPLE]) * len(text) // _SAMPLE

    def shortened(self, entry: Entry, most: int) -> Entry:
        """The message with its text cut to cost at most `most`, as far as that is possible."""
        if self.cost(entry) <= most:
            return entry
        key = (self.tokenizer, "shortened")
        limit, short = entry.memo.get(key, (None, entry))
        if limit != most:
            short = min(self._cut(entry, most), entry, key=self.cost)
            entry.memo[key] = (most, short) if short is not entry else (None, None)
        result: Entry = short
        return result

    @cached(LRUCache(256), key=lambda self, text: (self, sha256(text.encode())), lock=Lock())
    def _count_repeated(self, text: str) -> int:
        """Instructions and tools are long, and the same on every turn. Only their hash is kept."""
        return self.count(text)

    def _cut(self, entry: Entry, most: int) -> Entry:
        length = min(len(encode(entry.sent)), most * _LONGEST_TOKEN)
        while True:
            short = ShortenedMessage(entry.id, entry.parent, _cut_message(entry.sent, length))
            if (cost := self.cost(short)) <= most or length == 0:
                return short
            length = min(length - 1, length * most // cost)


def _reasoning_text(value: object) -> str:
    """The words of reasoning that is given as text or as blocks."""
    if isinstance(value, list):
        return "".join(map(_reasoning_text, value))
    if isinstance(value, dict):
        return _reasoning_text([value.get(name) for name in ("text", "summary", "thinking")])
    return value if isinstance(value, str) else ""


def _cut_message(message: Json, length: int) -> Json:
    """Its text, and the arguments of each of its calls, keep `length` characters."""
    short = message.copy()
    if message.get("content"):
        media = "\n[shortened to fit: media is left out]" if attachments(message) else ""
        short["content"] = _cut_text(text_of(message), length) + media
    if calls := message.get("tool_calls"):
        short["tool_calls"] = [_cut_call(call, length) for call in calls]
    return short


def _cut_call(call: Json, length: int) -> Json:
    match call:
        case {"function": {"arguments": str(arguments)}} if len(arguments) > length:
            # Some providers refuse arguments that are not a JSON object.
            short = encode({"shortened": _cut_text(arguments, length)}).decode()
            return call | {"function": call["function"] | {"arguments": short}}
    return call


def _cut_text(text: str, length: int) -> str:
    if (left_out := len(text) - length) <= 0:
        return text
    return f"{text[:length]}\n[shortened to fit: {left_out:,} more characters are left out]"

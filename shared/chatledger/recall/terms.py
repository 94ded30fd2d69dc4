"""Turn text into search terms, in the same way whichever database holds them."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

MAX_TEXT_CHARS = 160_000
"""How much of a message is indexed. As JSON it fits in a row, whatever its characters."""
MAX_TERM_CHARS = 64
_FOLD_CHARS = 1000  # Normalising takes quadratic time on a run of combining marks.

# Thai and Lao, Myanmar, Khmer, kana, Han and Hangul: spaces do not mark off their words.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U000323af"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not letters to `\w`.
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]++|[{_INDIC}])++)")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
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


def terms(text: str) -> list[str]:
    """Return the terms of `text` in order, up to its limit. No term holds white space."""
    starts = range(0, min(len(text), MAX_TEXT_CHARS), _FOLD_CHARS)
    folded = "".join(_fold(text[start : start + _FOLD_CHARS]) for start in starts)
    found: list[str] = []
    for unspaced, word in _RUN.findall(folded):
        if unspaced:
            found += [gram for gram in _grams(unspaced) if gram not in _STOP_WORDS]
        elif word not in _STOP_WORDS:
            found.append(_stem(word[:MAX_TERM_CHARS]))
    return found


def _fold(text: str) -> str:
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain)


def _grams(run: str) -> list[str]:
    """Most Chinese words have two characters, and some have one."""
    return [*run, *(first + second for first, second in pairwise(run))]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    """Give English inflections one spelling: hike, hikes, hiked and hiking all become "hik"."""
    if not word.isalpha():
        return word
    word = _PLURAL.sub("", word)
    if inflected := _ENDING.match(word):
        word = inflected[1]
    word = _TAIL.sub("", word)
    return word[:-1] + "i" if word.endswith("y") else word

"""An estimate of a text's tokens that needs no vocabulary and leans towards too many.

Tokenizers split where the kind of character changes, so the text is reduced to the shape of its
UTF-8 bytes ("Hi 42!" becomes "Aa 00.") and each byte and each change of kind is given a price.
"""

from operator import mul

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
_PATTERNS, _AMOUNTS = zip(*_PRICES, strict=True)


def estimate_tokens(text: str) -> int:
    """Return about as many tokens as current models count in `text`, or somewhat more."""
    if not text:
        return 0
    shape = b" " + text.encode(errors="surrogatepass").translate(_KINDS)
    hundredths: int = sum(map(mul, _AMOUNTS, map(shape.count, _PATTERNS)))
    return -(-hundredths // 100)

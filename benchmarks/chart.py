"""The comparisons that have a target, as pairs of bars in an SVG."""

from collections.abc import Iterable
from html import escape

from benchmarks.figures import Figure
from benchmarks.table import amount, goal, ratio, result

_WIDTH, _MARGIN, _LONGEST_BAR, _ROW = 900, 20, 380, 70
# It paints its own ground, since a page's theme need not be the one that the browser prefers.
_STYLE = """
svg { --ground: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --theirs: #afb8c1;
  --met: #1a7f37; --missed: #bc4c00; font: 13px system-ui, sans-serif }
@media (prefers-color-scheme: dark) {
  svg { --ground: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --ours: #4493f8; --theirs: #59636e;
    --met: #3fb950; --missed: #f0883e }
}
text { fill: var(--ink) } .ground { fill: var(--ground) } .faint { fill: var(--faint) }
.ours { fill: var(--ours) } .theirs { fill: var(--theirs) } .bold { font-weight: 600 }
.met { fill: var(--met) } .missed { fill: var(--missed) } .end { text-anchor: end }
"""


def chart(figures: Iterable[Figure], caption: str) -> str:
    compared = [figure for figure in figures if figure.target and figure.theirs]
    height = _ROW * len(compared) + 3 * _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img">',
        "<title>chatledger beside its peers and its targets</title>",
        f"<style>{_STYLE}</style>",
        f'<rect class="ground" width="{_WIDTH}" height="{height}" rx="8"/>',
        *(_pair(figure, _MARGIN + _ROW * row) for row, figure in enumerate(compared)),
        _text(_MARGIN, height - _MARGIN, "faint", caption),
        "</svg>\n",
    ]
    return "\n".join(lines)


def _pair(figure: Figure, top: int) -> str:
    assert figure.theirs is not None
    scale, right = _LONGEST_BAR / max(figure.ours, figure.theirs), _WIDTH - _MARGIN
    verdict = "met" if result(figure) == "met" else "missed"
    parts = [
        _text(_MARGIN, top + 12, "bold", figure.work),
        _text(right, top + 32, f"end bold {verdict}", f"{ratio(figure)}, {result(figure)}"),
        _text(right, top + 50, "end faint", f"target {goal(figure)}"),
    ]
    bars = [("ours", "chatledger", figure.ours), ("theirs", figure.beside, figure.theirs)]
    for y, (kind, name, value) in zip((top + 20, top + 38), bars, strict=True):
        width = max(1, round(value * scale))
        parts.append(f'<rect class="{kind}" x="{_MARGIN}" y="{y}" width="{width}" height="15"/>')
        label = f"{amount(value, figure.unit)}, {name}"
        parts.append(_text(_MARGIN + width + 8, y + 12, "faint", label))
    return "\n".join(parts)


def _text(x: int, y: int, classes: str, words: str) -> str:
    return f'<text class="{classes}" x="{x}" y="{y}">{escape(words)}</text>'

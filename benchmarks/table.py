"""The figures as a Markdown table that also reads well in a terminal."""

from collections.abc import Iterable

from benchmarks.figures import Figure
from benchmarks.targets import TARGETS

TIMES = "\N{MULTIPLICATION SIGN}"
_HEADINGS = ("work", "ours", "beside", "ratio", "target", "result")


def table(figures: Iterable[Figure]) -> str:
    rows = [_HEADINGS, *map(_row, figures)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"


def ratio(figure: Figure) -> str:
    return "" if figure.ratio is None else f"{figure.ratio:.2f}{TIMES}"


def goal(figure: Figure) -> str:
    if figure.target is None:
        return ""
    target = TARGETS[figure.target]
    unit = f" {figure.unit}" if figure.ratio is None else TIMES
    return f"{'≥' if target.is_floor else '≤'} {target.bound:,g}{unit}"


def result(figure: Figure) -> str:
    if figure.target is None:
        return ""
    shortfall = TARGETS[figure.target].shortfall(figure)
    return f"missed by {shortfall:.1%}" if shortfall else "met"


def _row(figure: Figure) -> tuple[str, ...]:
    ours, theirs = amount(figure.ours, figure.unit), figure.theirs
    beside = "" if theirs is None else f"{figure.beside}: {amount(theirs, figure.unit)}"
    return figure.work, ours, beside, ratio(figure), goal(figure), result(figure)

"""The rows in history that say which prices a project had, and when."""

from datetime import datetime

from chatledger.domain.events import ProjectDeleted, ProjectSet
from chatledger.domain.projects import Price
from chatledger.views.cells import text_cell
from chatledger.views.rows import Row

_ALWAYS, _FOR_EVER = datetime(1000, 1, 1), datetime(9999, 12, 31)  # noqa: DTZ001 (as stored)
_HIGHEST = 1e100
"""Above any real price, and so low that no database overflows when it sums costs."""


def reprice(
    rows: list[Row], event: ProjectSet | ProjectDeleted, origin: Row, time: datetime
) -> None:
    """Add a change of settings to a project's `rows`. Its first prices also cover its past."""
    listed = event.settings.get("prices", {}) if event.type == "project.set" else {}
    wanted = {_prefix(name): _amounts(Price.parse(price)) for name, price in listed.items()}
    current = [row for row in rows if row["valid_until"] == _FOR_EVER]
    if len(current) == len(wanted) and all(_is_among(row, wanted) for row in current):
        return
    # Clocks differ, and periods that overlapped would count a call twice.
    start = max([time, *(max(row["valid_from"], _ended(row)) for row in rows)]) if rows else _ALWAYS
    for row in current:
        row["valid_until"] = start
    period = {"valid_from": start, "valid_until": _FOR_EVER}
    for place, (prefix, amounts) in enumerate(wanted.items()):
        match = {"place": place, "prefix": prefix, "prefix_length": len(prefix)}
        rows.append(origin | match | amounts | period)


def _prefix(name: str) -> str:
    return "" if name == "*" else text_cell(name, 1000)


def _amounts(price: Price) -> Row:
    cached = price.input if price.cached is None else price.cached
    amounts = {"input_price": price.input, "cached_price": cached, "output_price": price.output}
    return {name: min(abs(float(amount)), _HIGHEST) for name, amount in amounts.items()}


def _is_among(row: Row, wanted: dict[str, Row]) -> bool:
    return row["prefix"] in wanted and wanted[row["prefix"]].items() <= row.items()


def _ended(row: Row) -> datetime:
    until: datetime = row["valid_until"]
    return _ALWAYS if until == _FOR_EVER else until

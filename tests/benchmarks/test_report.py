from xml.etree import ElementTree

import pytest

from benchmarks.chart import chart
from benchmarks.conversations import messages
from benchmarks.figures import Figure
from benchmarks.table import result, table


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        (Figure("chunks", 200, "chunks/s", "a peer", 100, "proxy.chunks"), "met"),
        (Figure("chunks", 150, "chunks/s", "a peer", 100, "proxy.chunks"), "missed by 25.0%"),
        (Figure("bytes", 60, "bytes", "raw", 100, "bytes"), "missed by 20.0%"),
        (Figure("up", 2, "s", target="startup.up"), "met"),
        (Figure("up", 4.5, "s", target="startup.up"), "missed by 50.0%"),
        (Figure("chunks", 1, "chunks/s", "a peer", 100), ""),
    ],
)
def test_a_target_bounds_the_ratio_or_else_the_value(figure, expected):
    assert result(figure) == expected


def test_the_table_and_the_chart_show_a_miss():
    figures = [Figure("chunks <32>", 1500, "chunks/s", "A & B", 1000, "proxy.chunks")]
    cells = [cell.strip() for cell in table(figures).splitlines()[-1].strip("|").split("|")]
    assert cells[1:] == [
        "1,500 chunks/s",
        "A & B: 1,000 chunks/s",
        "1.50×",
        "≥ 2×",
        "missed by 25.0%",
    ]
    drawn = set(ElementTree.fromstring(chart(figures, "2 cores")).itertext())
    assert {"chunks <32>", "1,000 chunks/s, A & B", "1.50×, missed by 25.0%"} <= drawn


def test_a_seed_decides_the_conversation():
    assert messages("a", 10) == messages("a", 10) != messages("b", 10)

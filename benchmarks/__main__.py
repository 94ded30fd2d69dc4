"""Measure chatledger beside its peers and its targets, one benchmark at a time."""

import argparse
import json
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.figures import Figure, Run
from benchmarks.hardware import describe_hardware
from benchmarks.isolation import ROOT, run_isolated, scratch_folder
from benchmarks.table import table

CHART = ROOT / "docs/images/performance.svg"
MOST_SECONDS = {
    "turns": 240,
    "depth": 240,
    "proxy": 240,
    "pacing": 420,
    "rebuild": 300,
    "attachments": 120,
    "pages": 240,
    "settled": 240,
    "import": 240,
    "bytes": 360,
    "startup": 120,
    "ways": 180,
    "memory": 120,
    "recall": 420,
    "streams": 240,
    "footprint": 900,
    "soak": 3600,
    "responses": 240,
    "cluster": 180,
    # These share one large ledger. The first builds its views, and the last erases from it.
    "million": 1200,
    "scale": 900,
    "search": 1200,
    "erasure": 1200,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(MOST_SECONDS)} (default: all)")
    add("--quick", action="store_true", help="tiny sizes, which only show that it runs")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    add("--chart", type=Path, metavar="FILE", help="default, after a whole run: the one in docs/")
    add("--data", type=Path, metavar="DIR", help="public data sets, for those that need them")
    # /tmp is often in memory, where a flush costs nothing.
    add("--disk", type=Path, default=Path("/var/tmp"), metavar="DIR", help="default: /var/tmp")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in MOST_SECONDS]:
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    return arguments


def run_all(names: list[str], run: Run) -> tuple[list[Figure], dict[str, str]]:
    figures, failures = [], {}
    for name in names:
        began = time.monotonic()
        try:
            measured, failure = run_isolated(name, run, MOST_SECONDS[name])
        except KeyboardInterrupt:
            return figures, failures | {name: "it was interrupted"}
        figures += measured
        if failure:
            failures[name] = failure
        print(f"{name}: {failure or 'done'} ({time.monotonic() - began:.0f} s)", file=sys.stderr)
    return figures, failures


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up, as after Ctrl-C.
    with scratch_folder(arguments.disk.resolve()) as shared:
        hardware = describe_hardware(shared)
        names = arguments.names or list(MOST_SECONDS)
        data = arguments.data and arguments.data.resolve()
        figures, failures = run_all(names, Run(arguments.quick, shared, data))
    caption = f"{hardware}. Quick sizes: not a measurement" if arguments.quick else hardware
    if arguments.json:
        report = {"hardware": caption, "figures": list(map(asdict, figures)), "failures": failures}
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    print(f"\n{table(figures)}\n\n{caption}")
    for name, failure in failures.items():
        print(f"{name} failed: {failure}")
    is_whole = not (arguments.names or arguments.quick or failures)
    if path := arguments.chart or (CHART if is_whole else None):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(chart(figures, caption), "utf-8")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

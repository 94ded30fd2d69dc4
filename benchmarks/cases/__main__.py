"""The process of one benchmark. Each figure is saved as it comes, so a failure loses none."""

import json
import resource
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import TextIO

import uvloop

from benchmarks.figures import Run
from benchmarks.isolation import FIGURES_FILE

_OPEN_FILES = 4096  # A thousand streams need more than the usual limit.


async def record(name: str, run: Run, output: TextIO) -> None:
    module = "import_" if name == "import" else name
    async for figure in import_module(f"benchmarks.cases.{module}").measure(run):
        print(json.dumps(asdict(figure)), file=output, flush=True)


if __name__ == "__main__":
    name, size, shared, data = sys.argv[1:]
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, _OPEN_FILES), hard))
    run = Run(size == "quick", Path(shared), Path(data) if data else None)
    with Path(FIGURES_FILE).open("w") as output:
        uvloop.run(record(name, run, output))

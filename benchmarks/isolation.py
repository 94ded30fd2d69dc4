"""Running one benchmark in a process and a folder of its own, within limits."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.figures import Figure, Run

ROOT = Path(__file__).parent.parent
FIGURES_FILE = "figures.jsonl"
_MOST_BYTES = 6 * 2**30
_POLL_SECONDS = 0.5
_FOREIGN = ("CHATLEDGER_", "OPENAI_", "LANGCHAIN_", "LANGSMITH_", "LITELLM_", "OTEL_", "DATABASE_")


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="chatledger-bench-", dir=parent) as name:
        Path(name).chmod(0o711)  # Under root, PostgreSQL runs as another user.
        yield Path(name)


def run_isolated(name: str, run: Run, seconds: float) -> tuple[list[Figure], str | None]:
    """The figures that the benchmark gave, and why it failed, if it did."""
    with scratch_folder(run.shared) as folder:
        output = folder / FIGURES_FILE
        output.touch()
        size = "quick" if run.quick else "full"
        env = {key: value for key, value in os.environ.items() if not key.startswith(_FOREIGN)}
        process = psutil.Popen(
            [sys.executable, "-m", "benchmarks.cases", name, size, run.shared, run.data or ""],
            cwd=folder,
            env=env | {"PYTHONPATH": str(ROOT), "TMPDIR": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        )
        failure = _supervise(process, seconds)
        return [Figure(**json.loads(line)) for line in output.read_text().splitlines()], failure


def resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return int(process.memory_info().rss)
    return 0


def _supervise(process: psutil.Popen, seconds: float) -> str | None:
    deadline, family = time.monotonic() + seconds, {process}
    try:
        while (code := process.poll()) is None:
            # Remembered, because a server that outlives its starter is no longer a descendant.
            family = {each for each in family if each.is_running()}
            family.update(process.children(recursive=True))
            if time.monotonic() > deadline:
                return f"it took more than {seconds:.0f} s"
            if sum(map(resident_bytes, family)) > _MOST_BYTES:
                return f"it took more than {_MOST_BYTES // 2**30} GiB"
            time.sleep(_POLL_SECONDS)
        return f"it exited with code {code}" if code else None
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        psutil.wait_procs(family, timeout=5)

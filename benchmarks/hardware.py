"""The machine, in one line."""

import os
import platform
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

import psutil


def describe_hardware(folder: Path) -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} cores of {_processor()}, {memory:.0f} GiB, "
        f"fsync {_fsync_milliseconds(folder):.2f} ms, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _fsync_milliseconds(folder: Path) -> float:
    times = []
    with TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(100):
            file.write(bytes(1024))
            began = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return median(times) * 1000

"""python -m tests.faults --faults 200 --seed 1"""

import argparse
import asyncio
import logging
import math
import pickle
import secrets
import shutil
import sys
import tempfile
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from tests.faults.disks import run_on_one_disk
from tests.faults.run import run
from tests.faults.sabotage import SABOTAGES
from tests.faults.site import open_site

MOST_FAILURES_SHOWN = 20
NODES = {"node": 1, "cluster": 3}
PARTS = (*NODES, "disk")
DISK_SECONDS = 15
MOST_SECONDS_FOR_A_FAULT = 3.5
SPARE_SECONDS = 20


def main():
    parser = argparse.ArgumentParser(description="Break servers and disks, and check the promises.")
    parser.add_argument("--faults", type=int, default=200, help="shared by one node and three")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--sabotage", choices=SABOTAGES, help="break the product, so that it fails")
    arguments = parser.parse_args()
    logging.getLogger("chatledger").addHandler(logging.NullHandler())  # Damage is expected.
    print(f"seed {arguments.seed}", flush=True)
    parts = [part for part in NODES if part in arguments.only]
    for part in parts:
        count = math.ceil(arguments.faults / len(parts))
        seconds = SPARE_SECONDS + count * MOST_SECONDS_FOR_A_FAULT
        with open_site(NODES[part], arguments.sabotage) as site:
            outcome = asyncio.run(run(site, count, seconds, arguments.seed))
            report(part, outcome, partial(keep, site, outcome))
    if "disk" in arguments.only:
        folder = Path(tempfile.mkdtemp(prefix="chatledger-faults-"))
        outcome = asyncio.run(run_on_one_disk(folder, DISK_SECONDS, arguments.seed))
        report("disk", outcome, lambda: folder)
        shutil.rmtree(folder)


def report(title, outcome, keep_evidence):
    print(f"\n{title}")
    for name, figure in outcome.figures().items():
        print(f"{name:<15} {figure}", flush=True)
    if failures := outcome.failures:
        print(*failures[:MOST_FAILURES_SHOWN], sep="\n")
        sys.exit(f"FAILED on {len(failures)} counts. The evidence is in {keep_evidence()}")


def keep(site, outcome):
    """A seed fixes the choices but not the timing, so a failure may not come again."""
    folder = Path(tempfile.mkdtemp(prefix="chatledger-faults-"))
    for server in site.servers:
        name = getattr(server, "role", type(server).__name__.lower())
        shutil.copy(server.log, folder / f"{name}-{server.port}.log")
    faults = [f"{datetime.fromtimestamp(at, UTC)} {fault}\n" for at, fault in outcome.faults]
    (folder / "faults.log").write_text("".join(faults))
    (folder / "evidence.pickle").write_bytes(pickle.dumps(outcome.evidence))
    return folder


if __name__ == "__main__":
    main()

"""The commands that read the whole log. Every event is a message, and a commit holds 20 or 2.

The memory is the command's. The NATS server is running already, and is not counted.
"""

from collections.abc import AsyncIterator

from benchmarks.commands import run_command
from benchmarks.figures import Figure, Run
from benchmarks.servers import embedded_nats
from benchmarks.stock import largest_size, logged

# The rebuild starts from empty views, and leaves them full for `verify` and later benchmarks.
_COMMANDS = {
    "rebuild all": ["rebuild", "all"],
    "verify": ["verify"],
    "export as JSON Lines": ["export", "--format=jsonl", "--table=events", "-o", "events.jsonl"],
}


async def measure(run: Run) -> AsyncIterator[Figure]:
    events = largest_size(run)
    data_dir = await logged(run, events)
    async with embedded_nats(data_dir):
        for name, arguments in _COMMANDS.items():
            cost = await run_command(*arguments, "--data-dir", data_dir)
            work = f"{name}, {events:,} events"
            yield Figure(work, events / cost.seconds, "events/s", target="million.rate")
            yield Figure(f"{work}, peak", cost.peak_megabytes, "MB", target="million.memory")

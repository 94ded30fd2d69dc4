"""The process of one store. It reads a job from each line, and prints the job's result."""

import asyncio
import json
import sys
from importlib import import_module

import uvloop

from benchmarks.stores import jobs


async def serve(module: str, settings: dict[str, str]) -> None:
    async with import_module(module).open_store(**settings) as store:
        print("null", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            job, *arguments = json.loads(line)
            result = await getattr(jobs, job)(store, *arguments)
            await store.rest()
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1], json.loads(sys.argv[2])))

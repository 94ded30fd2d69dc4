"""Measure recall on LongMemEval, pooled into one user, beside plain BM25.

    python benchmarks/recall.py longmemeval_oracle_sample.json

Recall@5 is the share of a question's evidence messages among the top five, averaged over the
questions. The ranking was tuned on every other question of each type, starting with the first.
The ledger is a temporary one, on SQLite unless `--database-url` names an empty database.
"""

import argparse
import asyncio
import json
import os
import re
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import chatledger

TOP = 5
TIMED_MESSAGES = 10_000
PATIENCE_SECONDS = 3600  # The first search waits until every message has its vectors.

Session = tuple[tuple[str, str], ...]
Place = tuple[int, int]
"""A session's number, and a message's id in it."""


class Question(NamedTuple):
    text: str
    evidence: set[Place]


def load(path: Path, half: str) -> tuple[list[Session], list[Question]]:
    """The sessions, with those that questions share once, and one half of the questions."""
    numbers: dict[Session, int] = {}
    by_kind = defaultdict(list)
    for entry in json.loads(path.read_bytes()):
        question = Question(entry["question"], set())
        for messages in entry["haystack_sessions"]:
            session = tuple((message["role"], message["content"]) for message in messages)
            number = numbers.setdefault(session, len(numbers))
            marked = (n for n, message in enumerate(messages, 1) if message.get("has_answer"))
            question.evidence.update((number, n) for n in marked)
        if question.evidence:
            by_kind[entry["question_type"]].append(question)
    start = ("tuning", "held-out").index(half)
    return list(numbers), [each for kind in by_kind.values() for each in kind[start::2]]


def plain_bm25(sessions: list[Session], questions: list[Question]) -> list[list[Place]]:
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, session UNINDEXED, id UNINDEXED)")
        for number, session in enumerate(sessions):
            rows = [(text, number, n) for n, (_, text) in enumerate(session, 1)]
            db.executemany("INSERT INTO texts VALUES (?, ?, ?)", rows)
        search = "SELECT session, id FROM texts(?) ORDER BY rank LIMIT ?"
        queries = (" OR ".join(f'"{w}"' for w in re.findall(r"\w+", q.text)) for q in questions)
        return [db.execute(search, (query, TOP)).fetchall() for query in queries]


def repeated(sessions: list[Session]) -> list[Session]:
    copies, left = [], TIMED_MESSAGES
    for session in cycle(sessions):
        if left <= 0:
            break
        copies.append(session[:left])
        left -= len(session)
    return copies


async def store(ledger: chatledger.Ledger, user: str, sessions: list[Session]) -> None:
    for number, session in enumerate(sessions):
        chat = ledger.conversation(user=user, project="bench", session=str(number))
        await chat.add([{"role": role, "content": text} for role, text in session])
    await ledger.catch_up()


async def search(ledger: chatledger.Ledger, user: str, question: Question) -> list[Place]:
    page = await ledger.recall(project="bench", user=user, q=question.text, limit=TOP)
    return [(int(hit["conversation"].rpartition(":")[2]), hit["id"]) for hit in page.items]


def report_recall(name: str, questions: list[Question], answers: list[list[Place]]) -> None:
    sizes = [len(question.evidence) for question in questions]
    found = [len(q.evidence.intersection(top)) for q, top in zip(questions, answers, strict=True)]
    mean = statistics.mean(count / size for count, size in zip(found, sizes, strict=True))
    print(f"{name}: recall@5 {mean:.3f}, missed {sum(sizes) - sum(found)} of {sum(sizes)}")


async def report_time(name: str, ledger: chatledger.Ledger, questions: list[Question]) -> None:
    times = []
    for question in [questions[0], *questions]:
        started = time.perf_counter()
        await search(ledger, "timed", question)
        times.append((time.perf_counter() - started) * 1000)
    first, *warm = times
    print(
        f"{name}, {TIMED_MESSAGES:,} messages: median {statistics.median(warm):.1f} ms, "
        f"worst {max(warm):.1f} ms, first search of a process {first:.0f} ms"
    )


async def measure(sessions: list[Session], questions: list[Question], **settings: object) -> None:
    async with chatledger.connect(**settings) as ledger:
        await store(ledger, "pooled", sessions)
        await store(ledger, "timed", repeated(sessions))
    for name, embedder in (("full text", ""), ("hybrid", "local")):
        os.environ["CHATLEDGER_EMBEDDER"] = embedder
        async with chatledger.connect(**settings) as ledger:
            report_recall(name, questions, [await search(ledger, "pooled", q) for q in questions])
            await search(ledger, "timed", questions[0])
        async with chatledger.connect(**settings) as ledger:
            await report_time(name, ledger, questions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--database-url")
    args = parser.parse_args()
    sessions, questions = load(args.data, args.half)
    print(f"{sum(map(len, sessions)):,} messages, {len(questions)} {args.half} questions")
    report_recall("plain BM25", questions, plain_bm25(sessions, questions))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # No `.env` or variable may point this at a real ledger.
        for name in [name for name in os.environ if name.upper().startswith("CHATLEDGER_")]:
            del os.environ[name]
        settings = {"database_url": args.database_url, "view_wait_seconds": PATIENCE_SECONDS}
        asyncio.run(measure(sessions, questions, **settings))


if __name__ == "__main__":
    main()

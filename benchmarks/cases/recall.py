"""How much evidence recall leaves out of its top five, beside plain BM25, on held-out questions.

A question's misses are the share of its evidence that is not among the five. The public sets run
if `--data` names a folder with memory/longmemeval_oracle_sample.json and memory/memorybank/.
"""

import os
import re
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from statistics import mean

import chatledger
from benchmarks.figures import Figure, Run
from benchmarks.recall_sets import History, Place, dialogues, longmemeval, memorybank
from chatledger.domain.transcripts import Node, Transcript
from chatledger.domain.words import UNSPACED
from chatledger.recall.embedder import LocalEmbedder

_TOP = 5
_PATIENCE_SECONDS = 600  # The first search waits until every message has its vectors.
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_CHINESE = "MemoryBank in Chinese"


async def measure(run: Run) -> AsyncIterator[Figure]:
    sets = {"short dialogue": list(dialogues("held-out"))[: run.size(2, 1)]}
    if run.data and not run.quick:
        folder = run.data / "memory"
        sample = folder / "longmemeval_oracle_sample.json"
        sets["LongMemEval"] = list(longmemeval(sample, "held-out"))
        sets["MemoryBank in English"] = list(memorybank(folder / "memorybank", "en"))
        sets[_CHINESE] = list(memorybank(folder / "memorybank", "cn"))
    async with chatledger.connect() as ledger:
        for name, histories in sets.items():
            for number, history in enumerate(histories):
                await _store(ledger, f"{name} {number}", history)
            yield await _figure(ledger, name, histories, "by full text")
    await LocalEmbedder().embed(["Without its model, recall would quietly go on by full text."])
    os.environ["CHATLEDGER_EMBEDDER"] = "local"
    async with chatledger.connect(view_wait_seconds=_PATIENCE_SECONDS) as ledger:
        for name, histories in sets.items():
            if name != _CHINESE:  # The model is English.
                yield await _figure(ledger, name, histories, "with `local`", target="recall.misses")


async def _store(ledger: chatledger.Ledger, user: str, history: History) -> None:
    for number, session in enumerate(history.sessions):
        nodes = [
            Node({"role": role, "content": text}, at - 1 if at else None, session.time)
            for at, (role, text) in enumerate(session.messages)
        ]
        chat = ledger.conversation(user=user, project="bench", session=str(number))
        await chat.merge(Transcript(str(number), nodes, len(nodes) - 1))


async def _figure(
    ledger: chatledger.Ledger,
    name: str,
    histories: list[History],
    method: str,
    target: str | None = None,
) -> Figure:
    ours, theirs = [], []
    for number, history in enumerate(histories):
        with closing(_plain_index(history)) as plain:
            for question, evidence in history.evidence.items():
                found = await _recall(ledger, f"{name} {number}", question)
                ours.append(len(evidence - found) / len(evidence))
                theirs.append(len(evidence - _plain_bm25(plain, question)) / len(evidence))
    work = f"recall's misses at {_TOP} {method}, {name}, {len(ours)} questions"
    return Figure(work, 100 * mean(ours), "%", "plain BM25", 100 * mean(theirs), target)


async def _recall(ledger: chatledger.Ledger, user: str, question: str) -> set[Place]:
    page = await ledger.recall(project="bench", user=user, q=question, limit=_TOP)
    return {(int(hit["conversation"].rpartition(":")[2]), hit["id"]) for hit in page.items}


def _plain_index(history: History) -> sqlite3.Connection:
    """SQLite's FTS5, in which each Chinese character is made a word."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, session UNINDEXED, id UNINDEXED)")
    rows = (
        (" ".join(_WORD.findall(text)), number, at)
        for number, session in enumerate(history.sessions)
        for at, (_, text) in enumerate(session.messages, 1)
    )
    db.executemany("INSERT INTO texts VALUES (?, ?, ?)", rows)
    return db


def _plain_bm25(db: sqlite3.Connection, question: str) -> set[Place]:
    query = " OR ".join(f'"{word}"' for word in _WORD.findall(question))
    return set(db.execute("SELECT session, id FROM texts(?) ORDER BY rank LIMIT ?", (query, _TOP)))

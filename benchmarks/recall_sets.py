"""Conversations with questions about them, and the messages that answer each."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

_OWN_DATA = Path(__file__).parent / "recall_data"

Place = tuple[int, int]
"""A session's number, from 0, and a message's id in it, from 1."""


class Session(NamedTuple):
    time: datetime
    messages: list[tuple[str, str]]
    """The role and the text of each."""


class History(NamedTuple):
    """What one user has said and been told, and the evidence for each question."""

    sessions: list[Session]
    evidence: dict[str, set[Place]]


def dialogues(part: str) -> Iterator[History]:
    """Whoever speaks first is the user. Each text begins with its speaker's name."""
    for path in sorted(_OWN_DATA.glob(f"{part}-*.txt")):
        sessions: list[Session] = []
        evidence, user = defaultdict[str, set[Place]](set), ""
        for line in path.read_text("utf-8").splitlines():
            mark, _, rest = line.partition(" ")
            if mark == "=":
                sessions.append(Session(_day(rest), []))
            elif mark == "?":
                evidence[rest].add((len(sessions) - 1, len(sessions[-1].messages)))
            else:
                user = user or mark
                sessions[-1].messages.append(("user" if mark == user else "assistant", line))
        yield History(sessions, evidence)


def longmemeval(path: Path, part: str) -> Iterator[History]:
    """All sessions as one user's. Every other question of each type is for tuning."""
    sessions: list[Session] = []
    numbers: dict[tuple[tuple[str, str], ...], int] = {}
    by_type = defaultdict(list)
    for entry in json.loads(path.read_bytes()):
        evidence: set[Place] = set()
        for day, messages in zip(entry["haystack_dates"], entry["haystack_sessions"], strict=True):
            said = [(message["role"], message["content"]) for message in messages]
            if (number := numbers.setdefault(tuple(said), len(numbers))) == len(sessions):
                sessions.append(Session(_day(day[:10].replace("/", "-")), said))
            evidence |= {
                (number, n) for n, each in enumerate(messages, 1) if each.get("has_answer")
            }
        if evidence:
            by_type[entry["question_type"]].append((entry["question"], evidence))
    start = ("tuning", "held-out").index(part)
    yield History(sessions, dict(each for same in by_type.values() for each in same[start::2]))


def memorybank(folder: Path, language: str) -> Iterator[History]:
    """The labelled users, whose sessions are the same in "en" and "cn"."""
    users = json.loads((folder / f"memory_bank_{language}.json").read_bytes())
    questions = {}
    for line in (folder / f"probing_questions_{language}.jsonl").read_bytes().splitlines():
        questions |= json.loads(line)
    roles = (("user", "query"), ("assistant", "response"))
    for labels in json.loads((_OWN_DATA / "memorybank-labels.json").read_bytes()):
        sessions = [
            Session(_day(day), [(role, each[key]) for each in exchanges for role, key in roles])
            for day, exchanges in users[labels[language]]["history"].items()
        ]
        evidence = [set(map(_place, places.split())) for places in labels["evidence"]]
        yield History(sessions, dict(zip(questions[labels[language]], evidence, strict=True)))


def _day(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(hour=12, tzinfo=UTC)


def _place(label: str) -> Place:
    session, message = label.split(":")
    return int(session), int(message)

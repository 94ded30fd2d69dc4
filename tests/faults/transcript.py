"""A second reading of the log that shares no code with the product, and so none of its bugs."""

import re
from collections import defaultdict
from typing import NamedTuple

OPENINGS = ("turn.queued", "turn.started")
ENDINGS = ("turn.completed", "turn.cancelled", "turn.failed")


class Message(NamedTuple):
    role: str
    text: str
    status: str


class Moment(NamedTuple):
    """The active branch at one version, and the answer that was streaming."""

    branch: tuple[Message, ...]
    draft: str

    @property
    def history(self):
        streaming = [Message("assistant", self.draft, "streaming")] if self.draft else []
        return [*self.branch, *streaming]

    def ends_with(self, messages):
        """Whether these chat messages, instructions aside, are the latest that say something."""
        given = said_in(messages)
        said = [(message.role, message.text) for message in self.branch if message.text]
        return given == said[-len(given) :]


def text_of(message):
    return (message or {}).get("content") or ""


def said_in(messages):
    """The role and text of each stored message in a request.

    A request joins neighbours of one role with a blank line, and fills gaps with [notes].
    """
    return [
        (message["role"], text)
        for message in messages
        for text in re.split(r"\n\n(?!\n)", text_of(message))
        if message["role"] != "system" and not re.fullmatch(r"\[.*\]", text)
    ]


def last_said(messages):
    """The question of a request. A tool's result may be one."""
    return said_in(messages)[-1][1]


def threads_in(events):
    return [event["data"]["thread"] for event in events if event["type"] == "thread.opened"]


def moments(log, conversation):
    """The conversation at each version, from 0."""
    now = Moment(_borrowed(log, conversation), "")
    branches, found = {0: now.branch}, [now]
    for event in log[conversation]:
        kind, data = event["type"], event["data"]
        if kind == "turn.delta":
            now = now._replace(draft=now.draft + data.get("text", ""))
        elif kind == "head.moved":
            now = now._replace(branch=branches.get(data["to"], ()))
        elif message := data.get("message"):
            status = kind.removeprefix("turn.") if kind in ENDINGS else "completed"
            now = Moment((*now.branch, Message(message["role"], text_of(message), status)), "")
            branches[data["id"]] = now.branch
        found.append(now)
    return found


def _borrowed(log, conversation):
    """The history that a thread begins with, and names without copying it."""
    for event in log[conversation][:1]:
        if event["type"] == "thread.started" and (source := event["data"].get("source")):
            for earlier, moment in zip(log[source], moments(log, source)[1:], strict=True):
                if earlier["data"].get("message") and earlier["data"]["id"] == event["data"]["at"]:
                    return moment.branch
    return ()


def turns(events):
    """The events of each turn, by its id."""
    found = defaultdict(list)
    for event in events:
        if "turn_id" in event:
            found[event["turn_id"]].append(event)
    return found

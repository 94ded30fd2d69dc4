import json
import os
import re
import subprocess
from dataclasses import dataclass

import pytest

from chatledger.audit.narration import EventPrinter
from chatledger.audit.pieces import with_pieces
from chatledger.domain.events import SummaryCreated
from tests.rig.commands import PROGRAM, run
from tests.rig.provider import Gate, ToolCall

pytestmark = pytest.mark.usefixtures("shared_log")

HOSTILE = "\x1b]0;title\x07[red]张三 🙂\x9b\u202e\x00\rok"
ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@dataclass
class Record:
    event: object

    def decide(self, decision):
        decision.emit(self.event)


async def narrated(chat):
    lines = []
    narrator = EventPrinter(lines.append, full=True)
    async for event, pieces in with_pieces(chat.events()):
        narrator.tell(event, pieces)
    narrator.finish()
    return [re.sub(r"^ +\d+ [\d-]+ [\d:]+Z |^ +", "", line) for line in lines]


async def test_a_transcript_shows_actors_cancels_branches_and_calls(ledger, chat, provider):
    provider.queue("Once\nupon", Gate())
    provider.queue(ToolCall("weather", '{"city": "Oslo"}'))
    reply = await chat.send("A story", turn_id="t1")
    async for event in reply.events():
        if event.text:
            streaming = await narrated(chat)
            await ledger.acting_as("grace").conversation(chat.id).cancel()
    await (await chat.send(regenerate=True, turn_id="t2")).ending()

    assert streaming[-3:] == ["[library] assistant, still streaming", "| Once", "| upon"]
    assert await narrated(chat) == [
        "[library] turn t1 started",
        "[library] #1 user",
        "| A story",
        "[library] asked scripted",
        "[grace] #2 assistant, turn t1 cancelled (requested)",
        "| Once",
        "| upon",
        "[library] branch (regenerate): goes on after #1",
        "[library] turn t2 started",
        "[library] asked scripted",
        "[library] #3 assistant (scripted), turn t2 completed",
        "- calls weather",
        '| {"city": "Oslo"}',
    ]


async def test_a_transcript_shows_what_changed_memory(chat):
    await chat.add("I am vegan")
    await chat.pin(1)
    await chat.set_state({"diet": "vegan"})
    await chat._execute(Record(SummaryCreated(text="A vegan.", first=1, through=1, messages=[1])))
    await chat.clear()
    await chat.close()
    assert (await narrated(chat))[2:] == [
        "[library] #1 pinned",
        '[library] state set: {"diet": "vegan"}',
        "[library] summary of #1 to #1",
        "| A vegan.",
        "[library] memory cleared (requested)",
        "[library] conversation closed",
    ]


async def test_control_characters_are_spelled_out(chat):
    await chat.add(HOSTILE)
    shown = run("replay", chat.id).stdout
    assert shown.endswith("| \\x1b]0;title\\x07[red]张三 🙂\\x9b\\u202e\\x00\\rok\n")


async def test_json_comes_back_whole_in_an_ascii_locale(ledger):
    chat = ledger.conversation("张三:shop:first")
    await chat.add(HOSTILE)
    [line] = run("replay", chat.id, "--json", env=ASCII).stdout.splitlines()
    assert [json.loads(line)] == [event.model_dump(mode="json") async for event in chat.events()]


async def test_a_closed_pipe_is_quiet(chat):
    await chat.add("张三 " * 10_000)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run(
            [PROGRAM, "replay", chat.id],
            env=os.environ | ASCII,
            stdout=closed,
            stderr=subprocess.PIPE,
            check=False,
        )
    assert done.stderr == b""


def test_an_unknown_conversation_is_one_line_of_error():
    done = run("replay", "ada:shop:never", code=1)
    assert (done.stdout, done.stderr) == ("", "error: there is no conversation ada:shop:never\n")

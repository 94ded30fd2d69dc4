"""Programs that fork, exit without closing, and are interrupted."""

import signal
import subprocess
import sys

import psutil

from tests.turns.reading import summary

PYTHON = [sys.executable, "-W", "ignore:This process", "-c"]

FORKS = """
import os, sys, psutil, chatledger

ledger = chatledger.connect_sync()
assert not os.path.exists(".chatledger")
chat, projects = ledger.conversation("ada:shop:forked"), ledger.projects
chat.add("before")
chat.history()
[server] = psutil.Process().children()

with ledger.conversation("ada:shop:open").turn("Hi") as turn:
    for name in ("idle", "busy"):
        if os.fork() == 0:
            if name == "busy":
                assert not [f for f in psutil.Process().open_files() if f.path.endswith("-shm")]
                chat.add("child")
                assert len(chat.history().items) == 2 and projects.list() == {}
                try:
                    turn.complete("stolen")
                except chatledger.errors.Misconfigured:
                    print("refused", flush=True)
            sys.exit()
        assert os.wait()[1] == 0
    turn.complete("Hello")

chat.add("after")
assert psutil.Process().children() == [server]
print(*[message["content"] for message in chat.history().items], server.pid)
"""

INTERRUPTED = """
import sys, threading, chatledger

def model():
    yield "Hel"
    threading.Event().wait()

chat = chatledger.connect_sync(nats_url=sys.argv[1]).conversation(sys.argv[2])
with chat.turn("Hi") as turn:
    for text in turn.stream(model()):
        print(text, flush=True)
"""


def test_a_child_reconnects_and_leaves_its_parent_alone():
    done = subprocess.run([*PYTHON, FORKS], capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    *said, server = done.stdout.split()
    assert said == ["refused", "before", "child", "after"]
    assert not psutil.pid_exists(int(server))


def test_ctrl_c_ends_the_turn_while_the_model_is_silent(chat, nats_url):
    command = [*PYTHON, INTERRUPTED, nats_url, chat.id]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as program:
        assert program.stdout.readline() == b"Hel\n"
        program.send_signal(signal.SIGINT)
        _, complaint = program.communicate(timeout=30)
    assert complaint.count(b"Traceback") == 1
    assert complaint.endswith(b"KeyboardInterrupt\n")
    assert summary(list(chat.events())[-1]) == ("cancelled", "abandoned", "Hel")

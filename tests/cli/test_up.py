import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from chatledger_services.runner.claim import claim, running_url
from chatledger_services.runner.supervisor import Child, plan_children
from tests.rig.commands import Service, run
from tests.rig.provider import Gate
from tests.rig.servers.process import is_alive
from tests.rig.waiting import eventually_sync

CHAT = "/api/conversations/ada:shop:first"


def consumers_of(up, view):
    found = []
    for process in up.descendants():
        with suppress(psutil.NoSuchProcess):
            found += [process] if view in process.cmdline() else []
    return found


def nats_servers():
    found = psutil.process_iter(["name", "cwd"])
    here = (p for p in found if Path(p.info["cwd"] or "/").is_relative_to(Path.cwd()))
    return [p for p in here if p.info["name"] == "nats-server"]


@pytest.mark.needs("curl")
def test_a_newcomer_gets_an_answer_and_ctrl_c_leaves_nothing_behind():
    data = ("--data-dir", "my chats")
    with Service("up", *data) as up:
        curl = up.wait_for(r"curl .*\n")[0]
        assert up.headers["Authorization"].split()[1] not in up.stdout + up.stderr
        pasted = subprocess.run(
            curl, shell=True, env=os.environ | {"no_proxy": "*"}, capture_output=True, check=True
        )
        assert b"event: turn.completed" in pasted.stdout

        assert "You said: 你好" in run("chat", "a|b?:shop:c d", *data, stdin="你好\n").stdout

        second = run("up", "--port", 0, *data, code=1)
        assert f"already running on {Path.cwd() / 'my chats'} ({up.url})" in second.stderr

        family = up.descendants()
        assert {*nats_servers(), *consumers_of(up, "history")} <= set(family)
        assert len(family) >= 2
        assert up.stop(signal.SIGINT) == 0
        assert not any(map(is_alive, family))
        assert "你好" not in str([json.loads(line) for line in up.stderr.splitlines()])


def test_status_does_not_miss_the_consumers_that_are_just_starting():
    with Service("up") as up:
        status = httpx.get(f"{up.url}/api/status", headers=up.headers, timeout=30).json()
    assert (status["unserved"], status["problems"]) == ({}, [])


def test_a_dead_consumer_is_replaced_and_sigterm_leaves_nothing_behind():
    with Service("up") as up:
        [first] = eventually_sync(lambda: consumers_of(up, "history"))
        first.kill()
        eventually_sync(lambda: set(consumers_of(up, "history")) - {first})
        family = up.descendants()
        assert up.stop() == 0
        assert not any(map(is_alive, family))
        assert "a consumer process ended" in up.stderr


def test_a_crash_in_mid_answer_keeps_the_shown_text_and_ends_the_turn(provider, scripted):
    provider.queue("Half an ans", Gate(), "wer")
    with Service("up", env=scripted | {"CHATLEDGER_LEASE_SECONDS": "1"}) as up:
        eventually_sync(lambda: consumers_of(up, "history"))
        question = {"content": "Hi", "stream": True}
        with httpx.stream(
            "POST", f"{up.url}{CHAT}/turns", json=question, headers=up.headers, timeout=30
        ) as answer:
            lines = answer.iter_lines()
            assert any("Half an ans" in line for line in lines)
            children = set(up.descendants()) - set(nats_servers())
            up.kill()
            lines.close()
        up.start()
        eventually_sync(lambda: not any(map(is_alive, children)))

        def ended():
            page = httpx.get(f"{up.url}{CHAT}/messages", headers=up.headers, timeout=30).json()
            return page["items"][-1]["status"] != "streaming" and page["items"][-1]

        last = eventually_sync(ended, timeout=30)
        assert (last["content"], last["status"]) == ("Half an ans", "failed")
        assert len(nats_servers()) == 1
    assert nats_servers() == []


def test_a_url_that_a_crash_left_is_not_used(tmp_path):
    with claim(tmp_path) as record:
        assert running_url(tmp_path) is None
        record("http://127.0.0.1:8000")
        assert running_url(tmp_path) == "http://127.0.0.1:8000"
    (tmp_path / "up.url").write_text("http://127.0.0.1:8000")
    assert running_url(tmp_path) is None


def test_further_views_each_get_a_process_of_lower_priority():
    assert plan_children(["memory", "history", "search", "recall"]) == [
        Child(["memory", "history", "search"], niceness=0),
        Child(["recall"], niceness=10),
    ]

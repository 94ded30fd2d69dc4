import json
import subprocess
import sys

SCRIPT = """
import logging, structlog
from chatledger_services.logs import set_up_logs

set_up_logs()
structlog.contextvars.bind_contextvars(request_id="r1")
logging.getLogger("nats.aio.client").error("chatter")
try:
    secret = "my " + "diary"
    raise ValueError(secret)
except ValueError:
    logging.getLogger("chatledger.turns").exception("it broke", extra={"turn_id": "t1"})
    structlog.get_logger("chatledger_services.gateway").exception("so did this")
"""


def test_logs_are_json_with_ids_and_without_chatter_or_the_text_of_errors():
    logs = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stderr
    first, second = map(json.loads, logs.splitlines())
    assert (first["event"], first["turn_id"], first["request_id"]) == ("it broke", "t1", "r1")
    assert first["exception"].startswith("ValueError\n")
    assert second["exception"].startswith("ValueError\n")
    assert b"diary" not in logs


def test_lines_keep_their_order_and_their_own_request_and_survive_an_exit():
    script = (
        SCRIPT.partition("logging.getLogger")[0]
        + """
import asyncio

async def main(log=logging.getLogger("chatledger.turns")):
    for name, write in (("a", log.info), ("b", log.info), ("c", log.warning), ("d", log.info)):
        structlog.contextvars.bind_contextvars(request_id=name)
        write(name)

asyncio.run(main())
"""
    )
    logs = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr
    lines = map(json.loads, logs.splitlines())
    assert [line["event"] + line["request_id"] for line in lines] == ["aa", "bb", "cc", "dd"]


def test_a_line_that_cannot_be_formatted_costs_no_other():
    script = (
        SCRIPT.partition("logging.getLogger")[0]
        + """
import asyncio

async def main(log=logging.getLogger("chatledger.turns")):
    log.info("before")
    log.info("%d", "my diary")
    log.error("after")

asyncio.run(main())
"""
    )
    logs = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr
    before, broken, after = map(json.loads, logs.splitlines())
    assert (before["event"], after["event"]) == ("before", "after")
    assert broken["exception"].startswith("TypeError\n")
    assert b"diary" not in logs

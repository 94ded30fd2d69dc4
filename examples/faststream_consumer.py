"""Read the log with plain FastStream, and print a line for each turn that ends and each erasure.

    NATS_URL=nats://127.0.0.1:4222 python examples/faststream_consumer.py

It reads what is on the streams as it is, so it needs a ledger without encryption, and it does
not see archived commits. A line may come again, as after a redaction: store it by conversation
and version, in place of the earlier one. An erasure names its conversation by the key.
"""

import asyncio
import json
import os
import re
from base64 import b64decode

from faststream import AckPolicy, FastStream
from faststream.nats import ConsumerConfig, JStream, NatsBroker, NatsMessage, PullSub

ENDINGS = ("turn.completed", "turn.cancelled", "turn.failed")

broker = NatsBroker(os.environ.get("NATS_URL", "nats://127.0.0.1:4222"), logger=None)
app = FastStream(broker, logger=None)


async def read_blob(key: str, pointer: dict) -> bytes:
    """A commit over 128 KiB is stored in chunks, and leaves a pointer in its place."""
    jetstream = broker.connection.jetstream()
    subjects = [f"chatblob.{key}.{pointer['blob']}.{n}" for n in range(pointer["chunks"])]
    return b"".join([(await jetstream.get_last_msg("CHAT_BLOBS", s)).data for s in subjects])


def show(header: str, commit: dict) -> None:
    # A redaction deletes its conversation's commits, and carries them as they now read.
    for earlier in commit.get("restates", ()):
        show(earlier["header"], json.loads(b64decode(earlier.get("blob") or earlier["body"])))
    first_version = int(header.split()[2])
    first_version += len(commit.get("deltas", {}).get("items", ()))  # Packed deltas come first.
    for version, event in enumerate(commit["events"], first_version):
        line = [commit["conversation"], version, event["type"]]
        if event["type"] in ENDINGS:
            print(json.dumps([*line, event.get("usage")]), flush=True)
        elif event["type"] == "conversation.erased":
            print(json.dumps([*line, None]), flush=True)


async def handle(message: NatsMessage) -> None:
    commit = json.loads(message.body)
    if "blob" in commit:
        commit = json.loads(await read_blob(message.raw_message.subject.split(".")[3], commit))
    show(message.headers["Chatledger"], commit)


@app.on_startup
async def subscribe_to_every_partition() -> None:
    jetstream = (await broker.connect()).jetstream()
    for stream in await jetstream.streams_info():
        if re.fullmatch(r"CHAT_[0-9]+", stream.config.name):
            broker.subscriber(
                stream.config.subjects[0],
                stream=JStream(stream.config.name, declare=False),  # Declaring reconfigures it.
                durable="billing",
                pull_sub=PullSub(batch_size=1),
                config=ConsumerConfig(max_ack_pending=1),  # So a redelivery keeps the order.
                ack_policy=AckPolicy.NACK_ON_ERROR,
                no_reply=True,
            )(handle)


if __name__ == "__main__":
    asyncio.run(app.run())

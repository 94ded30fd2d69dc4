"""`format_1` holds messages as a ledger once stored them. Add to it, and never change it."""

import gzip
import json
from base64 import b64decode
from contextlib import AsyncExitStack
from pathlib import Path

from jsonschema import Draft202012Validator

import chatledger
from chatledger.audit.narration import EventPrinter
from chatledger.audit.pieces import with_pieces
from chatledger.audit.schemas import documents
from chatledger.domain.ids import ConversationId
from chatledger.domain.recorded import RecordedEvent
from chatledger.log.commit import HEADER
from chatledger.log.streams import ensure_streams
from chatledger.settings import load_settings
from chatledger.wiring import open_connection
from tests.audit.forging import jetstream
from tests.audit.story import MASTER, events_of

SAMPLES = Path(__file__).parent / "format_1"
SCHEMAS = Path(__file__).parents[2] / "schemas"


def lines_of(name):
    data = (SAMPLES / name).read_bytes()
    return [*map(json.loads, (gzip.decompress(data) if name.endswith("gz") else data).splitlines())]


def shown_events():
    return [event for each in lines_of("shown.jsonl.gz") for event in each["events"]]


def validator(name):
    schema = json.loads((SCHEMAS / name).read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


async def test_stored_commits_still_read_replay_and_verify(nats_url):
    settings = {"nats_url": nats_url, "partitions": 4, "archive_url": str(SAMPLES / "archive")}
    async with AsyncExitStack() as stack, jetstream(nats_url) as streams:
        older = load_settings(**settings)  # The streams are filled before this release opens them.
        await ensure_streams(await open_connection(older, stack), older)
        for message in lines_of("blobs.jsonl.gz") + lines_of("messages.jsonl"):
            body = message["text"].encode() if "text" in message else b64decode(message["base64"])
            await streams.publish(message["subject"], body, headers={HEADER: message["header"]})

    async with chatledger.connect(**settings, encryption_key=MASTER) as ledger:
        for shown in lines_of("shown.jsonl.gz"):
            chat = chatledger.Chat(ledger._parts, ConversationId.parse(shown["id"]), "test")
            assert await events_of(chat) == shown["events"]
            assert (await chat.verify()).ok
            if shown["requests"]:
                assert [prompt.body async for prompt in chat.prompts()] == shown["requests"]
        assert (await ledger.verify()).problems == []


async def test_each_event_of_the_samples_is_narrated():
    lines = []
    narrator = EventPrinter(lines.append)

    async def events():
        for event in shown_events():
            yield RecordedEvent(**event)

    async for event, pieces in with_pieces(events()):
        narrator.tell(event, pieces)
    told = "\n".join(lines)
    for part in ("conversation held (a lawsuit)", "feedback on #2: rated 1", "ledger backed up"):
        assert part in told


def test_the_published_documents_are_current():
    published = {path.name: path.read_text() for path in SCHEMAS.iterdir()}
    assert published == documents(), "run `chatledger schema`"


def test_real_events_and_commits_validate_and_wrong_ones_do_not():
    events, commits = validator("event.schema.json"), validator("commit.schema.json")
    shapes = {(event["type"], *event["data"]): event for event in shown_events()}
    for event in shapes.values():
        events.validate(event)
    stored = [m["text"] for m in lines_of("messages.jsonl") if '"events"' in m.get("text", "")]
    for commit in map(json.loads, stored[::4]):
        commits.validate(commit)
    assert not events.is_valid(event | {"type": "title.set", "data": {}})
    assert not commits.is_valid(commit | {"events": [{"title": "no type"}]})


def test_every_reference_of_the_asyncapi_document_resolves():
    document, references = json.loads(documents()["asyncapi.json"]), []
    json.loads(documents()["asyncapi.json"], object_hook=lambda o: references.append(o.get("$ref")))
    for reference in filter(None, references):
        target = document
        for name in reference.split("/")[1:]:
            target = target[name]
        assert target

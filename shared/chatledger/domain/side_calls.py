"""Reading the side calls of log format 2, which were events of their conversation and no messages.

A side call is now a thread, so nothing writes these events any more.
"""

from chatledger.domain.events import Event
from chatledger.domain.messages import text_of
from chatledger.domain.prompt.wire import FORMATS
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json


def said_aside(event: Event) -> Json | None:
    """What a side call asked or was answered, as one message, for search and retention."""
    if event.type == "side.ended":
        return event.answer
    if event.type != "model.requested" or event.call is None:
        return None
    own = [each for each in event.references() if isinstance(each, dict) and "role" in each]
    if event.api in FORMATS:
        items = [item for each in own for item in each.get("items", ())]
        own = FORMATS[event.api].to_messages(FORMATS[event.api].to_body({}, items)) if items else []
    return {"role": "user", "content": "\n".join(map(text_of, own))}


def as_turn_event(event: RecordedEvent) -> RecordedEvent:
    """A side call's event as a turn would have had it. Any other event stays as it is."""
    data = event.data
    match event.type:
        case "model.requested" if "stored" in data:
            kind, told = "turn.started", data["stored"] | {"call": data["call"]}
        case "side.delta":
            kind, told = "turn.delta", data["delta"]
        case "side.ended":
            kind = f"turn.{data['status']}"
            told = {"usage": None, "reason": None, "message": data.get("answer")} | data
        case _:
            return event
    return event.model_copy(update={"type": kind, "turn_id": data["call"], "data": told})

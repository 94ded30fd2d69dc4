"""A stored answer in the shapes of OpenAI's API, for when the provider's own is not at hand."""

from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json


def completion_of(ending: RecordedEvent) -> Json:
    """The completion that a turn's ending holds."""
    data = ending.data
    message = data["message"] or {"role": "assistant", "content": ""}
    reason = data.get("finish_reason") or ("tool_calls" if message.get("tool_calls") else "stop")
    return {
        "id": f"chatcmpl-{ending.turn_id}",
        "object": "chat.completion",
        "created": int(ending.time.timestamp()),
        "model": data.get("model", ""),
        "choices": [
            {"index": 0, "message": message, "finish_reason": reason},
            *data.get("choices", ()),
        ],
        "usage": data["usage"],
    }

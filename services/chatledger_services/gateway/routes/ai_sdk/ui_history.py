"""History as the SDK's UI messages, for a page that is loaded again."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from chatledger import Page
from chatledger.domain.messages import HistoryMessage
from chatledger.domain.values import Json
from chatledger.domain.wire.kept import parsed
from chatledger_services.gateway.routes.ai_sdk.ui_messages import UI_ID

_AUDIO = {"mp3": "audio/mpeg", "wav": "audio/wav"}


class UiHistoryMessage(TypedDict):
    """A `UIMessage` of the Vercel AI SDK."""

    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[Json]
    metadata: NotRequired[Any]


def ui_page(newest_first: Sequence[HistoryMessage], earlier: str | None) -> Page[UiHistoryMessage]:
    """A page, oldest first. If there is an earlier one, the two meet at a question."""
    messages = newest_first[::-1]
    if earlier is not None:
        start = next((at for at, each in enumerate(messages) if each["role"] == "user"), 0)
        messages, earlier = messages[start:], str(messages[start]["id"]) if start else earlier
    return Page(ui_messages(messages), earlier)


def ui_messages(history: Sequence[Mapping[str, Any]]) -> list[UiHistoryMessage]:
    """The steps of a tool loop are one message, but for one that a resumed stream will replace."""
    shown: list[UiHistoryMessage] = []
    calls: dict[str, Json] = {}
    is_open = False
    for message in history:
        role, metadata = message["role"], message.get("metadata") or {}
        if role == "tool" and (call := calls.pop(message.get("tool_call_id", ""), None)):
            output = message["content"]
            call |= {"state": "output-available", "output": parsed(output) or output}
        if role not in ("user", "assistant") and UI_ID not in metadata:
            continue
        asked = list(_calls(message))
        if not (parts := [*_parts(message), *asked, *metadata.get("ui_parts", ())]):
            continue
        calls |= {call["toolCallId"]: call for call in asked}
        if not (is_open and role == "assistant") or message["status"] == "streaming":
            ui_id = str(metadata.get(UI_ID, message["id"]))
            shown.append({"id": ui_id, "role": role, "parts": []})
            if "ui_metadata" in metadata:
                shown[-1]["metadata"] = metadata["ui_metadata"]
        is_open = role == "assistant"
        shown[-1]["parts"] += [{"type": "step-start"}, *parts] if is_open else parts
    return shown


def _parts(message: Mapping[str, Any]) -> Iterator[Json]:
    if isinstance(thought := message.get("reasoning") or message.get("reasoning_content"), str):
        yield {"type": "reasoning", "text": thought}
    content = message.get("content") or message.get("refusal") or ()
    for part in [{"text": content}] if isinstance(content, str) else content:
        match part:
            case {"text": str(text)} | {"refusal": str(text)}:
                yield {"type": "text", "text": text}
            case {"image_url": {"url": str(url)}}:
                yield _file(url, "image/*")
            case {"input_audio": {"data": str(data), "format": str(kind)}} if kind in _AUDIO:
                yield _file(f"data:{_AUDIO[kind]};base64,{data}", _AUDIO[kind])
            case {"file": {"file_data": str(url), "filename": str(name)}}:
                yield _file(url, "application/octet-stream") | {"filename": name}
            case {"file": {"file_data": str(url)}}:
                yield _file(url, "application/octet-stream")


def _file(url: str, default_type: str) -> Json:
    named = url[5:256].partition(",")[0].partition(";")[0] if url.startswith("data:") else ""
    return {"type": "file", "mediaType": named or default_type, "url": url}


def _calls(message: Mapping[str, Any]) -> Iterator[Json]:
    """A call of an answer that did not complete may have been cut short, and was never shown."""
    for call in (message["status"] == "completed" and message.get("tool_calls")) or ():
        function = call.get("function") or call.get("custom") or {}
        yield {
            "type": f"tool-{function.get('name', '')}",
            "toolCallId": call["id"],
            "state": "input-available",
            "input": function.get("input") or parsed(function.get("arguments")),
        }

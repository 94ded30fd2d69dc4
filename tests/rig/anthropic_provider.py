"""The scripted provider, which also speaks Anthropic Messages.

At `/v1/messages` a string is a piece of text, `Reasoning` and `ToolCall` are blocks, and a dict is
a whole block. `Gate`, `Pause`, `Cut`, `Status` and bytes are as in `provider.py`.
"""

import json

from tests.rig.provider import MODEL, Cut, Reasoning, Status, ToolCall
from tests.rig.responses_provider import ResponsesProvider, event_stream

SIGNATURE = "c2lnbmF0dXJl"
USAGE = {
    "input_tokens": 7,
    "cache_read_input_tokens": 100,
    "cache_creation_input_tokens": 20,
    "output_tokens": 3,
}
MODELS = {
    "data": [{"type": "model", "id": "claude-scripted", "display_name": "Scripted"}],
    "has_more": False,
    "first_id": "claude-scripted",
    "last_id": "claude-scripted",
}


class AnthropicProvider(ResponsesProvider):
    def _script_for(self, request):
        if (
            request.path.partition("?")[0] == "/v1/models"
            and "anthropic-version" in request.headers
        ):
            return [Status(200, body=MODELS)]
        if not request.path.startswith("/v1/messages"):
            return super()._script_for(request)
        self.requests.append(request)
        if "count_tokens" in request.path:
            return [Status(200, body={"input_tokens": 11})]
        steps = self._scripts.popleft() if self._scripts else ["Hello ", "there"]
        if any(isinstance(step, bytes | Status) for step in steps):
            return steps
        answer = Answer(f"msg_{next(self._numbers)}")
        played = list(answer.play(steps))
        if request.body.get("stream"):
            return [event_stream(step) if isinstance(step, dict) else step for step in played]
        waits = [step for step in played if not isinstance(step, dict)]
        return [*waits, Status(200, body=answer.message)]


class Answer:
    def __init__(self, message_id="msg_1"):
        self._blocks, self._is_writing = [], False
        self.message = {"id": message_id, "type": "message", "role": "assistant", "model": MODEL}

    def play(self, steps):
        begun = {"content": [], "stop_reason": None, "usage": USAGE | {"output_tokens": 1}}
        yield {"type": "message_start", "message": self.message | begun}
        for step in steps:
            if isinstance(step, str):
                yield from self._write(step)
            elif isinstance(step, Reasoning | ToolCall | dict):
                yield from self._end_text()
                yield from self._block(step)
                yield self._event("stop")
            else:
                yield step
                if isinstance(step, Cut):
                    return
        yield from self._end_text()
        calls = any(block["type"] == "tool_use" for block in self._blocks)
        stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
        self.message |= stop | {"content": self._blocks, "usage": USAGE}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 3}}
        yield {"type": "message_stop"}

    def _write(self, piece):
        if not self._is_writing:
            self._is_writing = True
            yield self._start({"type": "text", "text": ""})
        self._blocks[-1]["text"] += piece
        yield self._delta("text", text=piece)

    def _end_text(self):
        if self._is_writing:
            self._is_writing = False
            yield self._event("stop")

    def _block(self, step):
        if isinstance(step, Reasoning):
            step = {"type": "thinking", "thinking": step.text, "signature": SIGNATURE}
        elif isinstance(step, ToolCall):
            given = json.loads(step.arguments)
            step = {"type": "tool_use", "id": step.id, "name": step.name, "input": given}
        if step["type"] == "thinking":
            yield self._start(step | {"thinking": "", "signature": ""})
            yield self._delta("thinking", thinking=step["thinking"])
            yield self._delta("signature", signature=step["signature"])
        elif "input" in step:
            yield self._start(step | {"input": {}})
            text = json.dumps(step["input"]) if step["input"] else ""
            yield from (self._delta("input_json", partial_json=p) for p in (text[:5], text[5:]))
        elif "citations" in step:
            yield self._start({"type": "text", "text": "", "citations": []})
            yield from (self._delta("citations", citation=each) for each in step["citations"])
            yield self._delta("text", text=step["text"])
        else:
            yield self._start(step)
        self._blocks[-1] = step

    def _start(self, block):
        self._blocks.append(dict(block))
        return self._event("start", content_block=block)

    def _delta(self, kind, **fields):
        return self._event("delta", delta={"type": f"{kind}_delta", **fields})

    def _event(self, kind, **fields):
        return {"type": f"content_block_{kind}", "index": len(self._blocks) - 1, **fields}

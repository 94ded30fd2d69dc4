"""The scripted provider, which also speaks the Responses API.

At `/v1/responses` a string is a piece of text, `Reasoning` and `ToolCall` are items, and a dict is
a whole item, such as a hosted tool's. `Gate`, `Cut`, `Status` and bytes are as in `provider.py`.
"""

import json
from itertools import count

from tests.rig.provider import MODEL, Cut, Reasoning, ScriptedProvider, Status, ToolCall

USAGE = {
    "input_tokens": 7,
    "input_tokens_details": {"cached_tokens": 2},
    "output_tokens": 3,
    "output_tokens_details": {"reasoning_tokens": 1},
    "total_tokens": 10,
}


def event_stream(*events):
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


def events_in(stream):
    lines = (line[5:].strip() for line in stream.split("\n") if line.startswith("data:"))
    return [json.loads(line) for line in lines if line != "[DONE]"]


class ResponsesProvider(ScriptedProvider):
    def __init__(self, **options):
        super().__init__(**options)
        self._numbers = count(1)

    def skip_ids(self, taken):
        """Give out no id that an earlier provider may have given."""
        self._numbers = count(taken + 1)

    def default_response(self, request):
        return ["Hello ", "there"]

    def _script_for(self, request):
        if not request.path.startswith("/v1/responses"):
            return super()._script_for(request)
        self.requests.append(request)
        steps = self._scripts.popleft() if self._scripts else self.default_response(request)
        if any(isinstance(step, bytes | Status) for step in steps):
            return steps
        answer = Answer(request.body, next(self._numbers))
        played = list(answer.play(steps))
        if request.body.get("stream"):
            return [event_stream(step) if isinstance(step, dict) else step for step in played]
        waits = [step for step in played if not isinstance(step, dict)]
        return [*waits, Status(200, body=answer.response)]


class Answer:
    def __init__(self, body, number):
        self._number, self._sequence, self._message = number, count(), None
        self.response = {
            "id": f"resp_up{number}",
            "object": "response",
            "created_at": 1,
            "status": "in_progress",
            "model": MODEL,
            "output": [],
            "usage": None,
            "tools": body.get("tools", []),
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            **{name: body.get(name) for name in ("instructions", "previous_response_id")},
        }

    def play(self, steps):
        yield self._event("created", response=self.response)
        for step in steps:
            if isinstance(step, str):
                yield from self._write(step)
            elif isinstance(step, Reasoning | ToolCall | dict):
                yield from self._close_message()
                yield from self._item(step)
            else:
                yield step
                if isinstance(step, Cut):
                    return
        yield from self._close_message()
        self.response |= {"status": "completed", "usage": USAGE}
        yield self._event("completed", response=self.response)

    def _write(self, piece):
        if self._message is None:
            self._message = {"type": "message", "role": "assistant", "content": []}
            yield self._add("msg", self._message)
            self._message["content"].append({"type": "output_text", "text": "", "annotations": []})
            yield self._inner("content_part.added", content_index=0, part=self._part)
        self._part["text"] += piece
        yield self._inner("output_text.delta", content_index=0, delta=piece, logprobs=[])

    @property
    def _part(self):
        return self._message["content"][0]

    def _close_message(self):
        if self._message is not None:
            yield self._inner("output_text.done", content_index=0, text=self._part["text"])
            yield self._inner("content_part.done", content_index=0, part=self._part)
            yield self._done()
            self._message = None

    def _item(self, step):
        if isinstance(step, ToolCall):
            call = {"type": "function_call", "call_id": step.id, "name": step.name, "arguments": ""}
            yield self._add("fc", call)
            call["arguments"] = step.arguments
            yield self._inner("function_call_arguments.delta", delta=step.arguments)
        elif isinstance(step, Reasoning):
            summary = [{"type": "summary_text", "text": step.text}]
            sealed = {"encrypted_content": f"sealed-{self._number}"}
            yield self._add("rs", {"type": "reasoning", "summary": summary} | sealed)
        else:
            yield self._add("item", dict(step))
        yield self._done()

    def _add(self, prefix, item):
        output = self.response["output"]
        item |= {"id": f"{prefix}_up{self._number}_{len(output)}", "status": "in_progress"}
        output.append(item)
        return self._event("output_item.added", output_index=len(output) - 1, item=item)

    def _done(self):
        output = self.response["output"]
        output[-1]["status"] = "completed"
        return self._event("output_item.done", output_index=len(output) - 1, item=output[-1])

    def _inner(self, kind, **fields):
        output = self.response["output"]
        return self._event(kind, item_id=output[-1]["id"], output_index=len(output) - 1, **fields)

    def _event(self, kind, **fields):
        event = {"type": f"response.{kind}", "sequence_number": next(self._sequence), **fields}
        return json.loads(json.dumps(event))

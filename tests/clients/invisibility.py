"""What it means for the gateway to be invisible, as checks of the traffic on both sides of it.

Each check yields a sentence for every fault that it finds. `front` holds the exchanges between the
program and the gateway, and `back` those between the gateway and the provider.
"""

import json
import re
from dataclasses import replace

from tests.rig.provider import ToolCall
from tests.rig.responses_provider import events_in

MODEL_PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
MUST_PASS = re.compile(
    r"(anthropic|openai|x-openai|x-codex)-.*|(.*-)?(session|thread|request)-id|trace.*|user-agent"
)
# These can be read as ids of a session or a thread, and the gateway's own client sets the others.
MAY_PASS = re.compile(r".*-(agent|chat)-id|accept(-encoding)?|content-.*|connection")


def model_calls(exchanges):
    """The exchanges that ask a model for an answer, with each WebSocket message spelled as HTTP.

    Such a message leaves out the items of the response that it continues. The provider has stored
    nothing, so it needs them all. A message with `generate: false` only warms the socket up.
    """
    calls, items_after = [], {}
    for exchange in exchanges:
        if exchange.method == "POST" and exchange.path in MODEL_PATHS:
            calls.append(exchange)
        elif exchange.method == "MESSAGE":
            body = exchange.body
            del body["type"]
            if previous := body.pop("previous_response_id", None):
                body["input"] = items_after[previous] + body["input"]
            for event in frames_in(exchange):
                if event["type"] == "response.completed":
                    response = event["response"]
                    items_after[response["id"]] = body["input"] + response.get("output", [])
            if body.pop("generate", True):
                calls.append(replace(exchange, content=json.dumps(body).encode()))
    return calls


def frames_in(exchange):
    """An answer as a list of JSON values, whether it came whole, as SSE or over a WebSocket."""
    text = exchange.answer.decode()
    if exchange.method == "MESSAGE":
        return [json.loads(line) for line in text.split("\n") if line]
    if "event-stream" in exchange.answer_headers.get("content-type", ""):
        return events_in(text.rpartition("\n\n")[0])
    return [json.loads(text)] if text else []


def refusals(front):
    for exchange in front:
        if (exchange.status or 0) >= 400:
            yield f"{_name(exchange)} got {exchange.status}: {exchange.answer[:300].decode()}"
        elif exchange.method == "MESSAGE" or exchange.path in MODEL_PATHS:
            for frame in frames_in(exchange):
                if "error" in frame or frame.get("type") in ("error", "response.failed"):
                    yield f"{_name(exchange)} ended in an error: {json.dumps(frame)[:300]}"


def leaks(back, key):
    for exchange in back:
        if key in str(exchange.headers):
            yield f"the provider got the ledger's key in {_name(exchange)}"


def relay_faults(front, back):
    """Where the provider did not get what the program sent, or the program what it answered."""
    unclaimed = model_calls(back)
    for sent in model_calls(front):
        body = _without_usage_option(sent.body)
        alike = (got for got in unclaimed if _without_usage_option(got.body) == body)
        if got := next(alike, None):
            unclaimed.remove(got)
            yield from _request_faults(sent, got)
            yield from _answer_faults(sent, got)
        elif sent.answer:  # Otherwise the program left before the gateway had passed it on.
            others = (_differences(body, _without_usage_option(got.body)) for got in unclaimed)
            nearest = min(map(list, others), key=len, default=[])[:3]
            yield f"the provider never got the body of {_name(sent)}; the nearest has {nearest}"
    for got in unclaimed:
        yield f"the provider got a {_name(got)} that the program never sent"


def translation_faults(front, back, model):
    """Where a chat provider was not called once for each request, or not as it can be."""
    answered = [sent for sent in model_calls(front) if sent.answer]
    paths = [got.path for got in model_calls(back)]
    if paths != ["/v1/chat/completions"] * len(answered):
        yield f"{len(answered)} requests became {paths}"
    for request in model.requests:
        if others := {tool["type"] for tool in request.body.get("tools", [])} - {"function"}:
            yield f"the provider was offered tools of the types {sorted(others)}"
    for rule in model.rules:
        calls = [step for step in rule.steps if isinstance(step, ToolCall)]
        for request in rule.requests:
            yield from filter(None, (_unoffered(call, request) for call in calls))


def _unoffered(call, request):
    """A real model calls only the tools that it is offered, with the parameters that they have."""
    functions = [tool.get("function", {}) for tool in request.body.get("tools", [])]
    offered = {each.get("name"): each.get("parameters", {}) for each in functions}
    if call.name not in offered:
        return f"{call.name} is not among the provider's tools, {list(offered)}"
    if unknown := json.loads(call.arguments).keys() - offered[call.name].get("properties", {}):
        return f"{call.name} was offered without the parameters {sorted(unknown)}"
    return None


def _request_faults(sent, got):
    if got.target != sent.target:
        yield f"{_name(sent)} reached the provider as {got.target}"
    for name, value in sent.headers.items():
        passed = got.headers.get(name) == value
        if sent.method == "MESSAGE" and name == "openai-beta":
            continue  # It names the version of the WebSocket protocol, which HTTP does not need.
        if MUST_PASS.fullmatch(name):
            if not passed:
                yield f"the header {name} was dropped or changed"
        elif passed and not MAY_PASS.fullmatch(name):
            yield f"the header {name} reached the provider"


def _answer_faults(sent, got):
    received, answered = frames_in(sent), frames_in(got)
    if not sent.body.get("stream_options", {}).get("include_usage"):
        received, answered = (
            [frame for frame in frames if frame.get("choices") != []]
            for frames in (received, answered)
        )
    if not sent.whole:
        answered = answered[: len(received)]
    if changes := list(_differences(answered, received)):
        yield f"the answer to {_name(sent)} has {changes[:3]}"


def _without_usage_option(body):
    options = {**body.get("stream_options", {})}
    options.pop("include_usage", None)
    return body | {"stream_options": options}


def _differences(wanted, found, path=""):
    if isinstance(wanted, dict) and isinstance(found, dict):
        for name in sorted(wanted.keys() | found.keys()):
            yield from _differences(wanted.get(name, ...), found.get(name, ...), f"{path}.{name}")
    elif isinstance(wanted, list) and isinstance(found, list):
        if len(wanted) != len(found):
            yield f"{path}: {len(found)} items for {len(wanted)}"
        for at, pair in enumerate(zip(wanted, found, strict=False)):
            yield from _differences(*pair, f"{path}[{at}]")
    elif wanted != found:
        yield f"{path}: {found!r:.60} for {wanted!r:.60}"


def _name(exchange):
    return f"{exchange.method} {exchange.target}"

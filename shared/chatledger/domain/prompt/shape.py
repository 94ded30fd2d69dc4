"""The shape of a request: from the messages of a window to ones that a strict provider accepts.

`fit` mends each message by itself, and `arrange` then puts them in an order that alternates.
Replay runs `as_sent` and `join_messages` again, so a change to either needs a new `ASSEMBLER`.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from chatledger.domain.messages import INSTRUCTION_ROLES, attachments, described
from chatledger.domain.state import Entry, SyntheticMessage
from chatledger.domain.values import Json, decode, encode

OWN = "own"
"""The provider in the target of a model that the caller runs."""

_FIELDS = frozenset(
    {"role", "content", "name", "tool_calls", "tool_call_id", "function_call"}
    | {"cache_control", "prefix", "partial"}  # Only a caller writes these, and on purpose.
)
# Reasoning models refuse a tool result, or lose their thread, unless the call brings these back.
_REASONING = frozenset(
    {"reasoning", "reasoning_content", "reasoning_details", "reasoning_opaque", "reasoning_text"}
    | {"thinking_blocks", "extra_content"}
)
_CALL_FIELDS = ("id", "type", "function", "custom")
NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL = re.compile(r"(mis|mix|minis|codes|devs|magis|pix)tral", re.IGNORECASE)
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_KIMI = re.compile("kimi|moonshot", re.IGNORECASE)
_TOOLLESS = re.compile(r"\bgemma[-_]?[23]", re.IGNORECASE)
_SYSTEMLESS = re.compile(r"\bgemma[-_]?2", re.IGNORECASE)
_SIGNING_GEMINI = re.compile(r"gemini-(?![12]\b)", re.IGNORECASE)
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini's manual says to give a call that Gemini did not make."""

BEGINS = "[The conversation begins here.]"
GO_ON = "[Go on.]"
ATTACHMENTS_FOLLOW = "[The attachments come next.]"
NO_ANSWER = "[No answer was given.]"


class ModelTarget(NamedTuple):
    """Whom a request is for, as `provider/model`.

    A `thinking` model must get every earlier answer back with its `reasoning_content`.
    """

    name: str = f"{OWN}/"
    thinking: bool = False

    @property
    def needs_unique_ids(self) -> bool:
        """Whether no two tool calls of a request may share an id."""
        return "claude" in self.name


class AdaptedMessage(SyntheticMessage, frozen=True):
    """A stored message that `fit` has changed. The log still needs only its id."""


class JoinedMessage(SyntheticMessage, frozen=True):
    """Neighbours in one role, as one message."""

    members: tuple[Entry, ...] = ()


def fit(entry: Entry, target: ModelTarget) -> Entry:
    """The message as `target` accepts it. An answer that says nothing has no content."""
    try:
        return entry.memo[target] or entry
    except KeyError:
        message = _fitted(entry, target)
    kind = SyntheticMessage if isinstance(entry, SyntheticMessage) else AdaptedMessage
    changed = None if message == entry.sent else kind(entry.id, entry.parent, message)
    entry.memo[target] = changed  # Never the entry itself, which would be a reference cycle.
    return changed or entry


def as_sent(entry: Entry, target: ModelTarget) -> Entry:
    """A stored message as it stands in a request to `target`."""
    fitted = fit(entry, target)
    return _as_text(fitted, target) if _TOOLLESS.search(target.name) else fitted


def arrange(entries: Iterable[Entry], target: ModelTarget, *, asking: bool) -> list[Entry]:
    """One system message, then user and assistant in turn. `asking` ends it on the user's side."""
    system: list[Entry] = []
    said: list[Entry] = []
    last, repeats = "assistant", False
    if _TOOLLESS.search(target.name):
        entries = [_as_text(entry, target) for entry in entries]
    for entry in entries:
        if (role := entry.role) in INSTRUCTION_ROLES:
            system += [entry] if entry.sent["content"] else []
            continue
        if not said and role != "user":
            said.append(_placeholder("user", BEGINS, target))
        elif role == "user" and last in ("tool", "function"):
            said.append(_placeholder("assistant", NO_ANSWER, target))
        elif said and role == last:
            repeats = True
        said.append(entry)
        last = role
    if asking and last == "assistant":
        said.append(_placeholder("user", GO_ON, target))
    if repeats:
        said = [each for role, run in groupby(said, _role) for each in _alternating(role, [*run])]
    if repeats or target.needs_unique_ids:
        said = _with_unique_ids(said, everywhere=target.needs_unique_ids)
    return [join_messages(system), *said] if system else said


def media_apart(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A tool's result may hold only text, so its images and files follow it as the user's."""
    for role, run in groupby(entries, _role):
        media: list[Json] = []
        for entry in run:
            if role == "tool" and (held := attachments(entry.sent)):
                heading = f"[Attached to the result of tool call {entry.sent['tool_call_id']}:]"
                media += [{"type": "text", "text": heading}, *held]
                words = described(entry.sent, "follows")
                yield SyntheticMessage(0, 0, entry.sent | {"content": words})
            else:
                yield entry
        if media:  # Some templates refuse a user's message straight after a tool's.
            yield SyntheticMessage(0, 0, {"role": "assistant", "content": ATTACHMENTS_FOLLOW})
            yield SyntheticMessage(0, 0, {"role": "user", "content": media})


def join_messages(members: Sequence[Entry]) -> Entry:
    """Messages of one role as one, with a blank line between their texts."""
    if len(members) == 1:
        return members[0]
    message: Json = {}
    for member in members:
        message |= member.sent
    names = {member.sent.get("name") for member in members}
    if len(names) > 1:
        del message["name"]
    parts = [part for member in members for part in _parts(member.sent, named=len(names) > 1)]
    if all(part.keys() == {"type", "text"} for part in parts):
        message["content"] = "\n\n".join(part["text"] for part in parts) or None
    else:
        message["content"] = parts
    if "reasoning_content" in message:
        thoughts = (member.sent.get("reasoning_content") for member in members)
        message["reasoning_content"] = "\n\n".join(str(each) for each in thoughts if each)
    return JoinedMessage(members[0].id, members[0].parent, message, members=tuple(members))


def _as_text(entry: Entry, target: ModelTarget) -> Entry:
    """Gemma 2 and 3 have no role for a tool, and Gemma 2 has none for instructions."""
    message, role = entry.sent, entry.role
    if role in ("tool", "function"):
        call_id = message.get("tool_call_id") or message.get("name")
        role, lines = "user", [f"[The result of tool call {call_id}:]", described(message)]
    elif calls := message.get("tool_calls"):
        lines = [described(message), *map(_call_as_text, calls)]
    elif role == "system" and message["content"] and _SYSTEMLESS.search(target.name):
        role, lines = "user", [described(message)]
    else:
        return entry
    kind = AdaptedMessage if type(entry) in (Entry, AdaptedMessage) else SyntheticMessage
    return kind(entry.id, entry.parent, {"role": role, "content": "\n".join(filter(None, lines))})


def _call_as_text(call: Json) -> str:
    if "custom" in call:
        return f"[Tool call {call['id']}: {encode(call['custom']).decode()}]"
    return f"[Tool call {call['id']}: {call['function']['name']}({call['function']['arguments']})]"


def _role(entry: Entry) -> str:
    return entry.role


def _alternating(role: str, run: list[Entry]) -> list[Entry]:
    return [join_messages(run)] if role in ("user", "assistant") else run


def _placeholder(role: str, text: str, target: ModelTarget) -> Entry:
    return fit(SyntheticMessage(0, 0, {"role": role, "content": text}), target)


def _parts(message: Json, *, named: bool) -> list[Json]:
    content = message.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if named and message.get("name"):
        return [{"type": "text", "text": f"{message['name']}:"}, *parts]
    return parts


def _with_unique_ids(entries: list[Entry], *, everywhere: bool) -> list[Entry]:
    """Models do repeat call ids. Nobody takes that in one message, and Anthropic in none."""
    seen: set[str] = set()
    renamed: defaultdict[str, list[str]] = defaultdict(list)
    unique = []
    for entry in entries:
        message = entry.sent
        if calls := message.get("tool_calls"):
            seen, ids = seen if everywhere else set(), []
            for number, call in enumerate(calls):
                ids.append(_hashed(f"{entry.id} {number}") if call["id"] in seen else call["id"])
                seen.add(call["id"])
                renamed[call["id"]].append(ids[-1])
            calls = [call | {"id": new} for call, new in zip(calls, ids, strict=True)]
            message = message | {"tool_calls": calls}
        elif waiting := renamed.get(message.get("tool_call_id", "")):
            message = message | {"tool_call_id": waiting.pop(0)}
        unique.append(
            entry if message == entry.sent else SyntheticMessage(entry.id, entry.parent, message)
        )
    return unique


def _fitted(entry: Entry, target: ModelTarget) -> Json:
    given, role = entry.message, entry.role
    message = {name: value for name, value in given.items() if name in _FIELDS and value}
    message["role"] = "system" if role == "developer" else role
    if "name" in message:
        message["name"] = _name(message["name"])
    if role == "assistant":
        return _answer(message, entry, target)
    if role == "tool":
        message["tool_call_id"] = _call_id(given.get("tool_call_id") or "", target)
    message.pop("tool_calls", None)
    nothing = "" if role in INSTRUCTION_ROLES else "[empty]"
    message["content"] = _without_blanks(given.get("content")) or nothing
    return message


def _answer(message: Json, entry: Entry, target: ModelTarget) -> Json:
    given = entry.message
    # Only its caller knows where a message that the ledger did not see made has come from.
    ours = entry.origin == target.name if entry.origin else target.name.startswith(f"{OWN}/")
    content = _without_blanks(given.get("content"))
    if not content or (isinstance(content, list) and not all("text" in part for part in content)):
        content = _without_blanks(described(given))
    message["content"] = content
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [_call(call, target, ours=ours) for call in calls]
    if ours and calls:
        message |= {name: value for name, value in given.items() if name in _REASONING and value}
    if ours and isinstance(audio := given.get("audio"), dict):
        message["audio"] = {"id": audio.get("id")}
    if target.thinking:
        message["reasoning_content"] = (ours and given.get("reasoning_content")) or ""
    return message


def _call(given: Json, target: ModelTarget, *, ours: bool) -> Json:
    call = {name: value for name, value in given.items() if ours or name in _CALL_FIELDS}
    call.pop("index", None)
    call["id"] = _call_id(given["id"], target)
    if "custom" not in call:
        function = call["function"] if isinstance(call.get("function"), dict) else {}
        arguments = _arguments(function.get("arguments"))
        call["type"] = "function"
        call["function"] = {"name": _name(function.get("name")), "arguments": arguments}
    if _SIGNING_GEMINI.search(target.name) and not ours:
        call["extra_content"] = _UNSIGNED
    return call


def _arguments(given: object) -> str:
    """Servers parse a call that comes back to them, and refuse all but a JSON object."""
    text = given if isinstance(given, str) else encode(given or {}).decode()
    try:
        if isinstance(decode(text.strip() or "{}"), dict):
            return text if text.strip() else "{}"
    except (msgspec.DecodeError, RecursionError):
        pass
    return encode({"invalid_arguments": text}).decode()


def _call_id(given: str, target: ModelTarget) -> str:
    if _MISTRAL.search(target.name):
        return given if _MISTRAL_ID.fullmatch(given) else _hashed(given)
    is_kimis = given and _KIMI.search(target.name)  # It reads the function's name from its ids.
    return given if is_kimis or _ID.fullmatch(given) else _hashed(given)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:9]


def _name(given: object) -> str:
    return NOT_IN_A_NAME.sub("_", str(given or "unnamed"))[:64]


def _without_blanks(content: Any) -> Any:
    if isinstance(content, list):
        return [part for part in content if str(part.get("text", ".")).strip()] or None
    return content if content and not content.isspace() else None

"""Conversations of a ChatGPT export: a `mapping` of nodes that name their parents."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from chatledger.domain.messages import attached
from chatledger.domain.transcripts import Node, Transcript
from chatledger.domain.values import Json
from chatledger.importing.splitting import embedded
from chatledger.importing.transcripts import (
    BOOKKEEPING,
    EMPTY_MESSAGES,
    FILE_CONTENTS,
    ExportModel,
    SessionNamer,
    Time,
    call_id,
    extend,
    filled,
    parents_first,
    tool_call,
    tool_result,
    transcript,
    with_metadata,
)

_ASIDES = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")
_KEPT = ("model_slug", "attachments", "citations", "content_references")
_TEXT_FIELDS = ("text", "result", "content")


# ChatGPT brackets a widget with private-use characters: U+E200 kind U+E202 value ... U+E201.
_WIDGET = "\ue200(?P<widget>[^\ue200\ue201\n]*(?:\n[^\ue200\ue201]*(?=\ue201))?)\ue201?"
_SOURCE = r"【(?:\d+(?::\d+)?†|oaicite:)[^【】\n]*】"
_MARK = re.compile(f"(?P<space> ?)(?P<mark>{_WIDGET}|{_SOURCE})")
_DELIMITER = re.compile("[\ue200-\ue206]")
_MAY_HAVE_MARK = re.compile("[\ue200-\ue206【]").search


class Author(ExportModel):
    """Who wrote a message. A tool has a name."""

    role: str
    name: str | None = None


class Content(ExportModel):
    """What a message holds, in fields that depend on its `content_type`."""

    content_type: str = "text"
    parts: list[Any] | None = None

    @cached_property
    def text(self) -> str:
        """The text of its parts, or else of its text field."""
        if self.parts:
            return "\n".join(filter(None, map(_text_of, self.parts)))
        return str(self.others[self._text_field]) if self._text_field else ""

    @cached_property
    def beside_text(self) -> Json:
        """Pointers to images and audio, a quote's address, a program's language."""
        fields = {name: value for name, value in self.others.items() if name != self._text_field}
        return filled({**fields, "parts": self.files})

    @property
    def files(self) -> list[Any]:
        """The parts that hold no text."""
        return [part for part in self.parts or [] if part and not _text_of(part)]

    @property
    def _text_field(self) -> str | None:
        fields = {} if self.parts else self.others
        return next((name for name in _TEXT_FIELDS if isinstance(fields.get(name), str)), None)


class ChatGptMessage(ExportModel):
    """A message as the export has it."""

    id: str | None = None
    author: Author
    content: Content | None = None
    create_time: Time = None
    recipient: str | None = None
    metadata: Json | None = None

    @cached_property
    def body(self) -> Content:
        """Its content, which may be empty."""
        return self.content or Content()

    @cached_property
    def notes(self) -> Json:
        """Its metadata, without the empty values."""
        return filled(self.metadata or {})

    @property
    def is_call(self) -> bool:
        """Whether the assistant addressed it to a tool."""
        return self.author.role == "assistant" and self.recipient not in (None, "", "all")

    @property
    def is_result(self) -> bool:
        """Whether a tool wrote it."""
        return self.author.role == "tool"

    @property
    def is_empty(self) -> bool:
        """Whether it holds nothing worth keeping."""
        held = self.body.text or self.body.beside_text or "attachments" in self.notes
        return not (held or self.is_call or self.is_result)

    @property
    def is_aside(self) -> bool:
        """Calls and results are often hidden too, but each needs the other to stay a pair."""
        hidden = self.notes.get("is_visually_hidden_from_conversation")
        aside = hidden or self.body.content_type in _ASIDES
        return bool(aside) and not (self.is_call or self.is_result)

    def as_openai(self, call: str) -> Json:
        """The message in the OpenAI shape. `call` is the id that pairs a call with its result."""
        text = self._shown_text()
        if self.is_call:
            arguments = text if isinstance(embedded(text), dict) else {"input": text}
            calls = [tool_call(call, str(self.recipient), arguments)]
            message = {"role": "assistant", "content": None, "tool_calls": calls}
        elif self.is_result:
            message = tool_result(call, text)
        else:
            message = {"role": self.author.role, "content": text}
        written = None if text == self.body.text else self.body.text
        return with_metadata(message, self._kept() | {"source_text": written})

    def as_aside(self) -> Json:
        """The message as a note, to keep in another's metadata."""
        return filled({"role": self.author.role, "text": self.body.text, **self._kept()})

    def count_losses(self, left_out: Counter[str]) -> None:
        """Count the fields and files that are not imported."""
        left_out[BOOKKEEPING] += len(self.others) + len(self.notes.keys() - _KEPT)
        # An uploaded image is listed both as a part and as an attachment.
        attachments = self.notes.get("attachments")
        listed = len(attachments) if isinstance(attachments, list) else 0
        left_out[FILE_CONTENTS] += max(len(self.body.files), listed)

    def _shown_text(self) -> str:
        """What its user saw. An export holds no files, so one that stood alone is named."""
        text = self.body.text
        if self.is_call:
            return text
        if not text.strip():
            listed = self.notes.get("attachments")
            files = listed if isinstance(listed, list) else self.body.files
            names = (each.get("name") if isinstance(each, dict) else None for each in files)
            return "\n".join(map(attached, names)) or text
        if self.is_result:  # Only the model read it, and its marks number the sources.
            return _DELIMITER.sub("", text.replace("\ue202", " "))
        return _plain_text(text, self.notes) if self.author.role == "assistant" else text

    def _kept(self) -> Json:
        return {
            **self.body.beside_text,
            **{name: self.notes.get(name) for name in _KEPT},
            "content_type": None if self.body.content_type == "text" else self.body.content_type,
            "author": self.author.name,
            "recipient": self.recipient if self.is_call else None,
        }


def _text_of(part: object) -> str:
    """A part is text, a voice transcription that holds text, or a pointer to a file."""
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else ""


class MappingNode(ExportModel):
    """A node of the mapping. The root has no message."""

    parent: str | None = None
    message: ChatGptMessage | None = None

    @property
    def written(self) -> float:
        """When its message was written, or 0 if that is unknown."""
        time = self.message.create_time if self.message else None
        return time.timestamp() if time else 0


class ChatGptConversation(ExportModel):
    """One record of the export."""

    id: str | None = None
    conversation_id: str | None = None
    title: str | None = None
    create_time: Time = None
    current_node: str | None = None
    mapping: dict[str, MappingNode] | None


@dataclass(frozen=True, slots=True)
class _Aside:
    """Thinking or hidden context, which waits for the next visible message to hold it."""

    key: str
    content: Json
    earlier: "_Aside | None"


@dataclass(frozen=True, slots=True)
class _ParentContext:
    """What an entry hands down to its children."""

    time: datetime | None
    node: int | None = None
    call: str | None = None
    aside: _Aside | None = None


def read_chatgpt(record: Json, sessions: SessionNamer, left_out: Counter[str]) -> Transcript | None:
    """The record as a transcript, with its branches."""
    conversation = ChatGptConversation.model_validate(record)
    left_out[BOOKKEEPING] += len(conversation.others)
    entries = conversation.mapping or {}
    tree, start = _Tree(left_out), _ParentContext(conversation.create_time)
    places: dict[str | None, _ParentContext] = {}
    # Newer exports have no `children`, so only the parents are trusted.
    oldest_first = sorted(entries, key=lambda key: (entries[key].written, key))
    for key in parents_first({key: entries[key].parent for key in oldest_first}, left_out):
        above, message = places.get(entries[key].parent, start), entries[key].message
        places[key] = tree.add(key, message, above) if message else above
    left_out["hidden messages that nothing follows"] += len(tree.unheld)
    session = sessions.adapted(conversation.conversation_id or conversation.id, record)
    head = places.get(conversation.current_node, start).node
    return transcript(session, tree.nodes, head, conversation.title)


class _Tree:
    def __init__(self, left_out: Counter[str]) -> None:
        self.nodes: list[Node] = []
        self.unheld: set[str] = set()
        self._left_out = left_out

    def add(self, key: str, source: ChatGptMessage, above: _ParentContext) -> _ParentContext:
        if source.is_empty:
            self._left_out[EMPTY_MESSAGES] += 1
            return above
        source.count_losses(self._left_out)
        if source.is_aside:
            self.unheld.add(key)
            return replace(above, aside=_Aside(key, source.as_aside(), above.aside))
        call = (source.is_result and above.call) or call_id(key)
        metadata = {"source_id": key, "hidden": self._hold(above.aside)}
        message = with_metadata(source.as_openai(call), metadata)
        time = source.create_time or above.time
        node = extend(self.nodes, above.node, [message], time)
        return _ParentContext(time, node, call if source.is_call or source.is_result else None)

    def _hold(self, aside: _Aside | None) -> list[Json]:
        contents = []
        while aside:
            self.unheld.discard(aside.key)
            contents.append(aside.content)
            aside = aside.earlier
        return contents[::-1]


def _plain_text(text: str, notes: Json) -> str:
    """Citations become links where the message's `notes` say where they lead, and else go."""
    if text.isascii() or not _MAY_HAVE_MARK(text):
        return text
    shown = {
        str(reference.get("matched_text")): reference["alt"]
        for reference in _objects(notes.get("content_references"))
        if isinstance(reference.get("alt"), str)
    }
    citations = _objects(notes.get("citations"))
    starts = [match.start("mark") for match in _MARK.finditer(text)]
    # Their offsets count characters in more than one way, so order is the better guide.
    if len(starts) != len(citations):
        starts = [int(at) if type(at := each.get("start_ix")) is int else -1 for each in citations]
    cited = dict(zip(starts, citations, strict=True))

    def render(match: re.Match[str]) -> str:
        words = shown.get(match["mark"]) or _widget(match["widget"] or "")
        if words:
            return f"{match['space']}{words}"
        return _link(cited.get(match.start("mark"), {}).get("metadata"))

    return _DELIMITER.sub("", _MARK.sub(render, text))


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _widget(fields: str) -> str:
    """The words of a widget that stands inside a sentence."""
    match fields.split("\ue202"):
        case ["url" | "video", title, address, *_] if address.startswith("http"):
            return f"[{title}]({address})"
        case ["url" | "video" | "link_title", title, *_]:
            return title
        case [kind, value, *_] if kind.endswith("entity"):
            named = embedded(value)
            return str(named[1]) if isinstance(named, list) and len(named) > 1 else value
        case _:
            return ""


def _link(source: Any) -> str:
    match source:
        case {"url": str(url)} if url.startswith("http"):
            title = re.sub(r"[\[\]\s]+", " ", str(source.get("title") or "source")).strip()
            return f" ([{title}]({url}))"
        case {"name": str(name)}:
            return f" ({name})"
        case _:
            return ""

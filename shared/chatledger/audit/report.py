"""A bundle as one HTML page that needs nothing else: no script, and no other file or server."""

import json
import re
from base64 import b64encode
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Any

from chatledger.audit.bundle_reader import Bundle, BundledChat, open_bundle
from chatledger.audit.narration import Totals, caption_of, excerpt_of, heading_of, prompt_heading
from chatledger.audit.past import in_zone
from chatledger.audit.pieces import Piece, is_step, pieces_of, with_pieces
from chatledger.audit.prompts import RecordedPrompt
from chatledger.audit.selection import ConversationFilter
from chatledger.domain.attachments import attachment_of, part_with_data
from chatledger.domain.ids import PROFILES, ConversationId, corrected_project, key_of, parent_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json, digest
from chatledger.errors import InvalidInput
from chatledger.support.files import atomic_write

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'none'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f24; background: #fff;
  max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2.5rem 0 0; padding-top: 1rem; border-top: 2px solid; font-size: 1.2rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1rem } dd { margin: 0 }
dt, .about, summary { color: #57606a } .about, summary { font-size: .85rem; margin: 0 }
article { margin: .7rem 0; padding: .4rem .8rem; border-left: 4px solid #d0d7de }
.user { border-color: #0969da; background: #f0f6ff }
.assistant { border-color: #1a7f37; background: #f2fbf4 }
.request { margin: 0 0 0 1.05rem; font-size: .9rem } summary { cursor: pointer }
aside { margin: .7rem 0 .7rem 1.5rem; padding: .4rem .8rem; border: 1px dashed #8250df }
.code { font: .8rem/1.5 ui-monospace, monospace } .total { font-weight: 600 }
@media screen { .text.code { max-height: 20rem; overflow: auto } }
.request li { margin: .3rem 0 } :target { outline: 2px solid #9a6700 }
.text, pre { white-space: pre-wrap; margin: .2rem 0; overflow: hidden } pre { font-size: .8rem }
img { display: block; max-width: 100%; max-height: 24rem; margin: .4rem 0 }
"""
_RASTERS = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    "avif": rb"....ftypavi[fs]",
}
"""An image is known by its first bytes, whatever its sender called it."""
_PLUMBING = ("model.requested", "turn.started", "turn.delta", "side.delta")
_HOLDS = ("conversation.held", "conversation.released", "hold.", "erasure.refused")
"""A legal hold is not for its subject to learn of."""
_OMITTED_FIELDS = ("id", "parent", "generated", "owner", "fingerprint", "key", "input", "text")
_PLAIN_FIELDS = ("role", "content", "tool_calls", "refusal")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


async def write_report(
    bundle: Path,
    path: Path,
    selection: ConversationFilter,
    usage: Mapping[str, Mapping[str, Any]] = {},
) -> None:
    """Write it whole or not at all. A request that does not match its hash stops it.

    `usage` has each conversation's priced totals by its id, since a bundle holds no prices.
    """
    with open_bundle(bundle) as opened, atomic_write(path) as file:
        file.write(_front_matter(opened, selection).encode())
        unshown = {chat.entry.key: chat for chat in opened.conversations()}
        for key in list(unshown):
            if chat := unshown.pop(key, None):
                section = _Section(unshown, selection)
                async for html in section.render(chat, usage.get(chat.id, "prices were not read")):
                    file.write(html.encode())
        file.write(b"</main></body></html>\n")


def _front_matter(bundle: Bundle, selection: ConversationFilter) -> str:
    since, until = selection.since, selection.until
    facts = {
        "User": selection.user,
        "Conversation": selection.conversation,
        "Project": selection.project or (None if selection.conversation else "All"),
        "From": _time(since) if since else "The start of the record",
        "Before": _time(until) if until else None,
        "Made": _time(bundle.manifest.time),
        "Ledger's public key": bundle.manifest.public_key,
    }
    terms = "".join(f"<dt>{k}</dt><dd>{_inline(v)}</dd>" for k, v in facts.items() if v)
    contents = "".join(
        f'<li><a href="#c{_text(chat.entry.key)}">{_name(chat)}</a></li>'
        for chat in bundle.conversations()
        if not parent_of(chat.id)
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Record of conversations</title><style>{_STYLE}</style></head>\n"
        f"<body><main><h1>Record of conversations</h1><dl>{terms}</dl>"
        "<p>This is what was said, in order, with answers that were later replaced, and each "
        "request that was made to a model. Each conversation's chain of hashes, and each "
        "request's hash, was checked when this page was made. The page itself is not signed.</p>"
        + (f"<ol>{contents}</ol>\n" if contents else "<p><b>No conversation was found.</b></p>\n")
    )


class _Section:
    """A conversation and its threads. A message stands once, and requests link to it."""

    def __init__(self, unshown: dict[str, BundledChat], selection: ConversationFilter) -> None:
        self._unshown = unshown
        self._selection = selection
        self._anchors: dict[str, str] = {}
        self._outside = 0
        self._totals = Totals()

    async def render(
        self, chat: BundledChat, priced: Mapping[str, Any] | str
    ) -> AsyncGenerator[str]:
        yield f'<section><h2 id="c{_text(chat.entry.key)}">{_name(chat)}</h2>'
        async for html, _ in self._entries(chat):
            yield html
        if self._outside:
            yield f'<p class="about">Entries outside the period, not shown: {self._outside}</p>'
        if self._totals:
            yield f'<p class="total">In all: {_text(self._totals.line(priced))}</p>'
        yield "</section>\n"

    async def _entries(self, chat: BundledChat) -> AsyncGenerator[tuple[str, bool]]:
        """Each entry, and whether it is a step, which a thread folds."""
        listed, prompts = chat.entry, chat.prompts()
        yield (
            f'<p class="about">Up to version {listed.version}, hash {_text(listed.hash)}</p>',
            True,
        )
        prompt = None if chat.is_erased else await anext(prompts, None)
        async for event, pieces in with_pieces(chat.events()):
            if self._selection.is_in_period(event.time):
                self._totals.add(event)
            if prompt and prompt.version == event.version:
                yield self._request(prompt, listed.key) if self._includes(prompt.time) else "", True
                prompt = await anext(prompts, None)
            elif event.type == "thread.opened" and key_of(event.data["thread"]) in self._unshown:
                async for html in self._thread(event):
                    yield html, False
            elif _is_shown(event) and self._includes(_written_at(event)):
                yield self._event(event, pieces), is_step(event, pieces)

    async def _thread(self, opened: RecordedEvent) -> AsyncGenerator[str]:
        """Its questions and answers, with each run of steps between them folded."""
        yield f"<aside>{_about(opened, [])}"
        was_step = False
        async for html, step in self._entries(self._unshown.pop(key_of(opened.data["thread"]))):
            if step != was_step:
                yield "<details><summary>Steps and requests</summary>" if step else "</details>"
            was_step = step
            yield html
        yield "</details>" * was_step + "</aside>\n"

    def _includes(self, time: datetime) -> bool:
        is_inside = self._selection.is_in_period(time)
        self._outside += not is_inside
        return is_inside

    def _event(self, event: RecordedEvent, pieces: list[Piece]) -> str:
        message = event.data.get("message") or {}
        role = message.get("role")
        is_spoken = role in ("user", "assistant") and any(not each.kind for each in pieces)
        body = _body(pieces, role)
        for each in filter(None, [message, *event.data.get("input", ())]):
            body += "".join(_attachments(each))
        rest = {k: v for k, v in event.data.items() if k not in _OMITTED_FIELDS and v is not None}
        rest.pop("message", None)
        if extra := _other_fields(message):
            rest["message"] = extra
        anchor = self._anchor(message, pieces, f"{event.key[:12]}-{event.version}")
        return (
            f'<article class="{role if is_spoken else "other"}"{anchor}>{_about(event, pieces)}'
            f"{body}{_details('Also recorded', rest)}</article>\n"
        )

    def _request(self, prompt: RecordedPrompt, key: str) -> str:
        place = f"{key[:12]}-{prompt.version}"
        items = (self._sent(m, f"{place}-{n}") for n, m in enumerate(prompt.messages))
        return (
            f'<details class="request"><summary>{_time(prompt.time)} · '
            f"<b>What the model saw</b> · {_inline(prompt_heading(prompt))}</summary>"
            f"<ol>{''.join(items)}</ol>{_details('Parameters', prompt.params)}</details>\n"
        )

    def _sent(self, message: Json, place: str) -> str:
        role = _inline(message.get("role"))
        if earlier := self._anchors.get(_content_hash(message)):
            return f"<li><b>{role}</b>, {earlier}</li>"
        pieces = list(pieces_of(message))
        body = _body(pieces, message.get("role")) + "".join(_attachments(message))
        body += _details("Also sent", _other_fields(message))
        return f"<li{self._anchor(message, pieces, place)}><b>{role}</b>{body}</li>"

    def _anchor(self, message: Json, pieces: list[Piece], place: str) -> str:
        start = " ".join(excerpt_of(caption_of(p, folded=False) or p.text) for p in pieces)
        link = f'<a href="#m{_text(place)}">as above</a>: {_inline(excerpt_of(start))}'
        self._anchors.setdefault(_content_hash(message), link)
        return f' id="m{_text(place)}"'


def _about(event: RecordedEvent, pieces: list[Piece]) -> str:
    return (
        f'<p class="about">{_time(_written_at(event))} · <b>{_inline(heading_of(event, pieces))}'
        f"</b> · recorded by {_inline(event.actor)}</p>"
    )


def _body(pieces: Iterable[Piece], role: object) -> str:
    body = ""
    for piece in pieces:
        caption = _inline(caption_of(piece, folded=piece.folded))
        text = _block(piece.text, code=role == "tool" or piece.kind in ("calls", "item"))
        if piece.folded:
            body += f"<details><summary>{caption}</summary>{text}</details>"
        else:
            body += f'<p class="about">{caption}</p>{text}' if piece.kind else text
    return body


def _is_shown(event: RecordedEvent) -> bool:
    is_plumbing = event.type in _PLUMBING and not event.data.get("variables")
    return not (is_plumbing or event.type.startswith(_HOLDS))


def _written_at(event: RecordedEvent) -> datetime:
    """An imported message is older than its event."""
    written = event.data.get("created_at")
    return datetime.fromisoformat(written) if written else event.time


def _content_hash(message: Json) -> str:
    return digest({name: message.get(name) for name in _PLAIN_FIELDS})


def _other_fields(message: Json) -> Json:
    return {name: value for name, value in message.items() if name not in _PLAIN_FIELDS}


def _name(chat: BundledChat) -> str:
    if chat.is_erased:
        return "An erased conversation"
    if (named := ConversationId.parse(chat.id)).project == PROFILES:
        return f"Corrections to the profile in {_inline(corrected_project(named))}"
    return _inline(chat.id)


def _attachments(message: Json) -> Iterator[str]:
    """A raster image is shown, and other data is described. A URL is only text."""
    content = message.get("content")
    for index, part in enumerate(content if isinstance(content, list) else ()):
        if part_with_data(message, index) is None:
            yield "" if "text" in part else _block(json.dumps(part, ensure_ascii=False))
            continue
        with suppress(InvalidInput):  # The text above still says that the part was there.
            data, media_type, name = attachment_of(part)
            kind = next(
                (k for k, start in _RASTERS.items() if re.match(start, data, re.DOTALL)), None
            )
            if kind:
                source = f"data:image/{kind};base64,{b64encode(data).decode()}"
                yield f'<img alt="An attached image" src="{source}">'
            else:
                about = f"{name or 'A file'}, {media_type}, {len(data):,} bytes: not shown here"
                yield f'<p class="about">{_inline(about)}</p>'


def _details(label: str, fields: Json) -> str:
    shown = _text(json.dumps(fields, ensure_ascii=False, indent=1))
    return f"<details><summary>{label}</summary><pre>{shown}</pre></details>" if fields else ""


def _time(time: datetime) -> str:
    return f"{in_zone(time).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _block(text: str, *, code: bool = False) -> str:
    return f'<div class="text{" code" * code}" dir="auto">{_text(text)}</div>' if text else ""


def _inline(value: object) -> str:
    return f"<bdi>{_text(str(value))}</bdi>"


def _text(text: str) -> str:
    """A browser would drop control characters, so they are spelt out."""
    return escape(_CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text))

"""A bundle as one HTML page that needs nothing else: no script, and no other file or server."""

import json
import re
from base64 import b64encode
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from html import escape
from pathlib import Path

from chatledger.audit.bundle_reader import Bundle, BundledChat, open_bundle
from chatledger.audit.narration import heading_of, prompt_heading, texts_of, texts_of_message
from chatledger.audit.past import in_zone
from chatledger.audit.prompts import RecordedPrompt
from chatledger.audit.selection import ConversationFilter
from chatledger.domain.attachments import attachment_of, part_with_data
from chatledger.domain.ids import PROFILES, ConversationId, corrected_project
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
.request { border-left-style: dotted; border-color: #9a6700; font-size: .9rem }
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
_EXCERPT = 60


async def write_report(bundle: Path, path: Path, selection: ConversationFilter) -> None:
    """Write it whole or not at all. A request that does not match its hash stops it."""
    with open_bundle(bundle) as opened, atomic_write(path) as file:
        file.write(_front_matter(opened, selection).encode())
        for chat in opened.conversations():
            async for html in _Section(chat, selection).render():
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
    """One conversation. A message stands once, and the requests that repeat it link to it."""

    def __init__(self, chat: BundledChat, selection: ConversationFilter) -> None:
        self._chat = chat
        self._selection = selection
        self._anchors: dict[str, str] = {}
        self._outside = 0

    async def render(self) -> AsyncGenerator[str]:
        chat, listed = self._chat, self._chat.entry
        yield f'<section><h2 id="c{_text(listed.key)}">{_name(chat)}</h2>'
        yield f'<p class="about">Up to version {listed.version}, hash {_text(listed.hash)}</p>\n'
        prompts = chat.prompts()
        prompt = None if chat.is_erased else await anext(prompts, None)
        async for event in chat.events():
            if prompt and prompt.version == event.version:
                yield self._request(prompt) if self._includes(prompt.time) else ""
                prompt = await anext(prompts, None)
            elif _is_shown(event) and self._includes(_written_at(event)):
                yield self._event(event)
        if self._outside:
            yield f'<p class="about">Entries outside the period, not shown: {self._outside}</p>'
        yield "</section>\n"

    def _includes(self, time: datetime) -> bool:
        is_inside = self._selection.is_in_period(time)
        self._outside += not is_inside
        return is_inside

    def _event(self, event: RecordedEvent) -> str:
        message = event.data.get("message") or {}
        role = message.get("role") if message.get("role") in ("user", "assistant") else "other"
        body = _block("\n".join(texts_of(event)))
        for each in filter(None, [message, *event.data.get("input", ())]):
            body += "".join(_attachments(each))
        rest = {k: v for k, v in event.data.items() if k not in _OMITTED_FIELDS and v is not None}
        rest.pop("message", None)
        if extra := _other_fields(message):
            rest["message"] = extra
        anchor = self._anchor(message, event.version) if message else ""
        return (
            f'<article class="{role}"{anchor}><p class="about">{_time(_written_at(event))} · '
            f"<b>{_inline(heading_of(event))}</b> · recorded by {_inline(event.actor)}</p>"
            f"{body}{_details('Also recorded', rest)}</article>\n"
        )

    def _request(self, prompt: RecordedPrompt) -> str:
        items = (self._sent(m, f"{prompt.version}-{n}") for n, m in enumerate(prompt.messages))
        return (
            f'<article class="request"><p class="about">{_time(prompt.time)} · '
            f"<b>What the model saw</b> · {_inline(prompt_heading(prompt))}</p>"
            f"<ol>{''.join(items)}</ol>{_details('Parameters', prompt.params)}</article>\n"
        )

    def _sent(self, message: Json, place: str) -> str:
        role, text = _inline(message.get("role")), "\n".join(texts_of_message(message))
        if earlier := self._anchors.get(_content_hash(message)):
            excerpt = " ".join(text[: 4 * _EXCERPT].split())
            excerpt = excerpt if len(excerpt) <= _EXCERPT else f"{excerpt[:_EXCERPT]}…"
            return f'<li><b>{role}</b>, <a href="#{earlier}">as above</a>: {_inline(excerpt)}</li>'
        body = _block(text) + "".join(_attachments(message))
        body += _details("Also sent", _other_fields(message))
        return f"<li{self._anchor(message, place)}><b>{role}</b>{body}</li>"

    def _anchor(self, message: Json, place: object) -> str:
        anchor = f"m{_text(self._chat.entry.key[:12])}-{place}"
        self._anchors.setdefault(_content_hash(message), anchor)
        return f' id="{anchor}"'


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


def _block(text: str) -> str:
    return f'<div class="text" dir="auto">{_text(text)}</div>' if text else ""


def _inline(value: object) -> str:
    return f"<bdi>{_text(str(value))}</bdi>"


def _text(text: str) -> str:
    """A browser would drop control characters, so they are spelt out."""
    return escape(_CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text))

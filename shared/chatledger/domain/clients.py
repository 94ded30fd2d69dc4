"""What known programs send: one table of their headers, side calls and boilerplate.

The table only decides where a request is filed and how it is shown. Nothing is refused or dropped
because of it, so a row that has gone out of date hides nothing.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chatledger.domain.messages import text_of, with_text
from chatledger.domain.values import Json
from chatledger.domain.wire.kept import parsed

TITLE = "title"


class KnownClient(NamedTuple):
    """One program. Each pattern is a regular expression for the start of a text."""

    name: str
    marker: str = ""
    """A header that only it sends. Every known program resends its history."""
    session: str = ""
    thread: str = ""
    """The headers that name a sub-agent's session, and the sub-agent within it."""
    side_calls: Mapping[str, str] = {}
    """By their purpose, how the system prompt or the question of its side calls begins."""
    needs_evidence: bool = False
    """People write those words too, so the request must also be unstreamed, and either have the
    `marker` or quote a chat."""
    preface: str = ""
    """What it puts before every system prompt, whatever the request is for."""
    boilerplate: str = ""
    """What it puts before a question, or sends as a question that nobody asked."""
    context: str = ""
    """Boilerplate that it leaves out when it resends the question."""
    summary: str = ""
    """The message that stands for the history after a compaction."""


def _element(*names: str) -> str:
    return "|".join(f"<{name}>.*?</{name}>" for name in names)


KNOWN_CLIENTS = (
    KnownClient(
        "Claude Code",
        marker="x-claude-code-session-id",
        session="x-claude-code-session-id",
        thread="x-claude-code-agent-id",
        side_calls={"compaction": "CRITICAL: Respond with TEXT ONLY"},
        preface=r"x-anthropic-billing-header:[^\n]*|You are (Claude Code|a Claude agent),[^\n]*",
        boilerplate=_element("system-reminder"),
        summary="This session is being continued from a previous conversation",
    ),
    KnownClient(
        "Codex",
        marker="x-codex-window-id",
        session="session-id",
        thread="thread-id",
        side_calls={"compaction": "You are performing a CONTEXT CHECKPOINT COMPACTION"},
        boilerplate=_element("environment_context", "user_instructions", "turn_aborted")
        + r"|# AGENTS\.md instructions.*?</INSTRUCTIONS>",
        summary="Another language model started to solve this problem",
    ),
    KnownClient(
        "opencode",
        marker="x-opencode-session-id",
        session="x-parent-session-id",
        thread="x-session-id",
        side_calls={
            TITLE: "You are a title generator",
            "compaction": "You are a context summarization agent",
        },
        summary=r"What did we do so far\?\Z",
    ),
    KnownClient(
        "qwen-code",
        side_calls={
            "memory": "You are now acting as the managed memory extraction",
            "compaction": "You are the component that summarizes a conversation",
        },
        boilerplate=_element("system-reminder"),
    ),
    KnownClient(
        "aider",
        side_calls={
            "commit_message": "You are an expert software engineer that generates concise, one-",
            "compaction": r"\*Briefly\* summarize this partial conversation",
        },
        boilerplate=r"(Here are summaries of some files|I have \*added these files to the chat).*",
    ),
    KnownClient(
        "Open WebUI",
        marker="x-openwebui-chat-id",
        side_calls={
            TITLE: r"### Task:\s*+[^\n]*\btitle\b",
            "tags": r"### Task:\s*+[^\n]*\btags\b",
            "follow_ups": r"### Task:\s*+[^\n]*(follow-up|send next)",
            "side": "### Task:",
        },
        needs_evidence=True,
        context=_element("attached_files")
        + r"|### Task:\nRespond to the user query.*?</source>\s*</context>",
    ),
    KnownClient(
        "any other",
        side_calls={
            TITLE: r"(?i:[^\n]{0,200}\b(generate|write|create|give|suggest)\b[^.\n]{0,40}\btitle\b"
            r"[^.\n]{0,80}\b(conversation|chat|session|thread)\b)"
        },
    ),
)


def _run_of(*fields: str) -> re.Pattern[str]:
    """Matches as many of these fields' patterns as a text begins with, and the space after."""
    patterns = (getattr(client, field) for client in KNOWN_CLIENTS for field in fields)
    either = "|".join(dict.fromkeys(filter(None, patterns)))
    return re.compile(rf"\A(?:\s*(?:{either}))+\s*", re.DOTALL)


_PREFACE, _SUMMARY, _CONTEXT = _run_of("preface"), _run_of("summary"), _run_of("context")
_BOILERPLATE = _run_of("boilerplate", "context")
_SPEAKER = re.compile(r"^(?:# )?(USER|ASSISTANT)(?::|$)", re.MULTILINE)
_OLD_USER_ID = re.compile(r"user_([0-9a-f]+)_account_([0-9a-f-]*)_session_[0-9a-f-]+")


def own_words(message: Json) -> str:
    """A question's text without its client's boilerplate. It is empty if that is all there is."""
    return "\n".join(filter(None, _own_texts(message)))


def with_context_apart(message: Json) -> Json:
    """A question as it is stored, with any retrieved context before it in `metadata.context`."""
    context: list[str] = []

    def cut(text: str) -> str:
        context.append(found[0] if (found := _CONTEXT.match(text)) else "")
        return text[len(context[-1]) :]

    if message["role"] != "user" or "metadata" in message or not own_words(message):
        return message
    question = with_text(message, cut)
    return question | {"metadata": {"context": "".join(context)}} if any(context) else message


def is_summary(message: Json) -> bool:
    """Whether a client has put this message in the place of the history before it."""
    return message["role"] == "user" and any(map(_SUMMARY.match, _own_texts(message)))


def without_preface(system_prompt: str) -> str:
    """The part of a system prompt that tells what its request is for."""
    return _PREFACE.sub("", system_prompt).lstrip()


def side_call_purpose(
    system_prompt: str, last: Json, headers: Mapping[str, str], *, streams: bool
) -> str | None:
    """What a request is for, if it is a known side call. `last` is its last message."""
    texts = [without_preface(system_prompt), *(_own_texts(last) if last["role"] == "user" else ())]
    for client in KNOWN_CLIENTS:
        for purpose, pattern in client.side_calls.items():
            if any(re.match(pattern, text) for text in texts) and not (
                client.needs_evidence
                and (streams or not (client.marker in headers or "<chat_history>" in texts[-1]))
            ):
                return purpose
    return None


def quoted_chat(request: Json) -> list[Json]:
    """The messages that a side call quotes under `USER:` and `ASSISTANT:`."""
    _, *quoted = _SPEAKER.split(text_of(request).partition("</chat_history>")[0])
    pairs = zip(quoted[::2], quoted[1::2], strict=True)
    return [{"role": speaker.lower(), "content": text.strip()} for speaker, text in pairs]


def sub_agent(headers: Mapping[str, str]) -> tuple[str, str] | None:
    """The session of the sub-agent that these headers name, and its own name."""
    named = ((headers.get(each.session), headers.get(each.thread)) for each in KNOWN_CLIENTS)
    return next(((a, b) for a, b in named if a and b and a != b), None)


def person_in(user: str) -> str:
    """The person in a `metadata.user_id`. Claude Code's also holds the session, so it changes."""
    if found := _OLD_USER_ID.fullmatch(user):
        return found[2] or found[1]
    ids = parsed(user) if user.startswith("{") else {}
    return str(ids.get("account_uuid") or ids.get("device_id") or user)


def _own_texts(message: Json) -> Iterator[str]:
    content = message.get("content")
    parts: Sequence[Json] = content if isinstance(content, list) else [{"text": content}]
    return (_BOILERPLATE.sub("", part["text"]) for part in parts if type(part.get("text")) is str)

"""Which conversation a request under /v1 belongs to, and whose it is, whatever API it speaks."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from fastapi import Request

from chatledger import Chat
from chatledger.domain.clients import KNOWN_CLIENTS, TITLE, person_in, side_call_purpose, sub_agent
from chatledger.domain.ids import ANONYMOUS, parent_of, user_id
from chatledger.domain.placement import Client, has_answers, last_spoken, system_texts
from chatledger.domain.rules import masked_history
from chatledger.domain.state import Entry, ResentMessage
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.turns.threads import SIDE
from chatledger_services.gateway.dependencies import scoped_chat
from chatledger_services.gateway.v1.client_request import ClientRequest

_SESSION_HEADERS = [
    re.compile(r"(x-)?session[-_]id"),
    re.compile(r"x-([\w-]+-)?(chat|thread)-id"),
    re.compile(r"x-[\w-]+-session-id"),
]
_USER_HEADERS = [re.compile(r"x-([\w-]+-)?user-id")]
_MARKS = dict.fromkeys(("", "false", "0")) | dict.fromkeys(("true", "1", "turn"), SIDE)
"""The values of `X-Chatledger-Side` that are not themselves the call's purpose."""
_NOT_IN_A_PURPOSE = re.compile("[^a-z0-9_.-]")


class Placement(NamedTuple):
    """The conversation or thread that a request is sent to, and what it says of itself."""

    chat: Chat
    client: Client


async def choose_conversation(asked: ClientRequest, history: Sequence[ResentMessage]) -> Placement:
    """The conversation that the request names, or else the one it belongs with, or a new one."""
    request, ledger, body = asked.http, asked.ledger, asked.body
    client = client_of(asked, history)
    named = _text("X-Conversation-Id", request.headers.get("x-conversation-id"), quoted=True)
    if named and named.count(":") >= 2:
        return Placement(await scoped_chat(request, ledger.conversation(named)), client)
    user, project, agent = user_of(request, body), request.auth.home, sub_agent(request.headers)
    session = named or (agent and agent[0]) or _header(request, _SESSION_HEADERS)
    if session := session or _field(body, "metadata", "session_id"):
        if parent_of(session):  # Only the ledger makes a thread's id.
            session = session.replace("~", "~7E")
        chat = ledger.conversation(user=user, project=project, session=session)
        return Placement(await scoped_chat(request, chat), client)
    chat = await scoped_chat(request, ledger.new_conversation(user=user, project=project))
    continuations, rules, new = asked.parts.continuations, asked.parts.rules, chat.conversation
    found = await continuations.find_redacted(new, history, await rules.by_scope())
    history = masked_history((await rules.covering(new)).rules, history)
    found = found or await continuations.find(new, client.caller, history, body)
    last = last_spoken(history)
    if last and client.purpose and not found:
        found, awaits = await continuations.for_side_call(new, client.caller, last, client.purpose)
        client = client._replace(awaits=awaits)
    elif last and not (found or has_answers(history)):
        found = await continuations.for_question(new, client.caller, last)
    if found and found != new:
        chat = await scoped_chat(request, ledger.conversation(str(found)))
    return Placement(chat, client)


def user_of(request: Request, body: Json) -> str:
    """The user of a request that gives no whole conversation id."""
    return user_id(
        request.auth.user
        or _field(body, "user")
        or _field(body, "safety_identifier")
        or person_in(_field(body, "metadata", "user_id") or "")
        or _header(request, _USER_HEADERS)
        or ANONYMOUS
    )


def client_of(asked: ClientRequest, history: Sequence[Entry] = ()) -> Client:
    """Who sends the request, and what it is for: as it is marked, or else as it looks."""
    headers, body = asked.http.headers, asked.body
    word = _NOT_IN_A_PURPOSE.sub("_", headers.get("x-chatledger-side", "").strip().lower())[:32]
    purpose = _MARKS.get(word, word)
    if not purpose and (last := last_spoken(history)):
        prompt, streams = "\n".join(system_texts(history, body)), bool(body.get("stream"))
        purpose = side_call_purpose(prompt, last.message, headers, streams=streams)
        if purpose == TITLE and has_answers(history):  # A person may ask for one too.
            purpose = None
    agent, resends = sub_agent(headers), any(each.marker in headers for each in KNOWN_CLIENTS)
    return Client(asked.http.auth.holder, purpose, agent and agent[1], resends)


def conversation_header(chat: Chat) -> dict[str, str]:
    """The response header that gives a conversation's whole id, also for one of its threads."""
    return {"X-Conversation-Id": quote(str(chat.conversation.root), safe=":@|+=")}


def _field(body: Json, *path: str) -> str | None:
    value: object = body
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return None if value in (None, "") or isinstance(value, bool) else str(value)


def _header(request: Request, patterns: Sequence[re.Pattern[str]]) -> str | None:
    """The first pattern decides, and then the name, so that the headers' order does not."""
    ids = sorted(pair for pair in request.headers.items() if pair[0].endswith("id") and pair[1])
    for pattern in patterns:
        for name, value in ids:
            if pattern.fullmatch(name):
                return _text(name, value)
    return None


def _text(name: str, value: str | None, *, quoted: bool = False) -> str | None:
    """Header values reach us as Latin-1, and some clients can send only ASCII."""
    if value is None:
        return None
    data = value.encode("latin-1")
    try:
        return (unquote_to_bytes(data) if quoted else data).decode()
    except UnicodeDecodeError:
        if quoted:
            raise InvalidInput(f"{name} must be UTF-8, percent-encoded or not") from None
        return value

"""Which conversation a request under /v1 belongs to, and whose it is, whatever API it speaks."""

import re
from collections.abc import Sequence
from urllib.parse import quote, unquote_to_bytes

from fastapi import Request

from chatledger import Chat
from chatledger.domain.alignment import Client
from chatledger.domain.ids import ANONYMOUS, user_id
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger_services.gateway.dependencies import scoped_chat
from chatledger_services.gateway.v1.client_request import ClientRequest

_SESSION_HEADERS = [
    re.compile(r"(x-)?session[-_]id"),
    re.compile(r"x-([\w-]+-)?(chat|thread)-id"),
    re.compile(r"x-[\w-]+-session-id"),
]
_USER_HEADERS = [re.compile(r"x-([\w-]+-)?user-id")]


async def choose_conversation(asked: ClientRequest, messages: Sequence[Json]) -> Chat:
    """The conversation that the request names, or else the one it extends, or else a new one."""
    request, ledger, body = asked.http, asked.ledger, asked.body
    named = _text("X-Conversation-Id", request.headers.get("x-conversation-id"), quoted=True)
    if named and named.count(":") >= 2:
        return await scoped_chat(request, ledger.conversation(named))
    user, project = user_of(request, body), request.auth.home
    session = named or _header(request, _SESSION_HEADERS) or _field(body, "metadata", "session_id")
    if session:
        chat = ledger.conversation(user=user, project=project, session=session)
        return await scoped_chat(request, chat)
    chat = await scoped_chat(request, ledger.new_conversation(user=user, project=project))
    continuations, caller = asked.parts.continuations, request.auth.holder
    if extended := await continuations.find(chat.conversation, caller, messages, body):
        return await scoped_chat(request, ledger.conversation(str(extended)))
    return chat


def user_of(request: Request, body: Json) -> str:
    """The user of a request that gives no whole conversation id."""
    return user_id(
        _field(body, "user")
        or _field(body, "safety_identifier")
        or _field(body, "metadata", "user_id")
        or _header(request, _USER_HEADERS)
        or ANONYMOUS
    )


def client_of(request: Request) -> Client:
    """Who sends the request, and whether they have marked it as a side call."""
    side = request.headers.get("x-chatledger-side", "false").lower()
    if side not in ("true", "1", "false", "0"):
        raise InvalidInput("X-Chatledger-Side must be true or false")
    return Client(request.auth.holder, side in ("true", "1"))


def conversation_header(chat: Chat) -> dict[str, str]:
    """The response header that gives a conversation's whole id."""
    return {"X-Conversation-Id": quote(chat.id, safe=":@|+=")}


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

"""What the holder of a browser token may write: their own words and files, and nothing else."""

from collections.abc import Collection, Iterable

from chatledger.access.grant import Forbidden, Grant
from chatledger.api.chat import Chat
from chatledger.api.internals import load
from chatledger.domain.messages import MessagesLike, as_messages
from chatledger.domain.values import Json

_OPTIONS = frozenset(
    {"content", "messages", "stream", "turn_id", "on_busy", "parent_id", "regenerate"}
)
_PARTS = ("text", "image_url", "input_audio", "file")


def require_browser_options(grant: Grant, options: Iterable[tuple[str, object]]) -> None:
    """Refuse any option of a turn that would steer the model, or take its place."""
    if grant.is_browser:
        for name, value in options:
            if name not in _OPTIONS and value is not None and value is not False:
                raise Forbidden(f"a browser token cannot set `{name}`")


def require_user_messages(grant: Grant, messages: MessagesLike, also: Collection[str] = ()) -> None:
    """Refuse all but user messages. `also` are further fields, which the gateway has filled."""
    if not grant.is_browser:
        return
    for message in as_messages(messages):
        if message["role"] != "user" or message.keys() - {"role", "content", *also}:
            raise Forbidden("a browser token writes only user messages, of `role` and `content`")
        if isinstance(parts := message["content"], list) and not all(map(_is_own, parts)):
            raise Forbidden("a browser token sends only text, images, audio and inline files")


async def allowed_parent(grant: Grant, chat: Chat, parent_id: int | None) -> int | None:
    """An edit of the first question stays below the system messages, which its author never saw."""
    if parent_id is None or not grant.is_browser:
        return parent_id
    preamble = (await load(chat)).memory.preamble
    return max(parent_id, preamble[-1].id) if preamble else parent_id


def _is_own(part: Json) -> bool:
    """A `file_id` would name a file in the operator's account with the provider."""
    kind = part["type"]
    held = part.get(kind)
    by_id = isinstance(held, dict) and "file_id" in held
    return kind in _PARTS and part.keys() == {"type", kind} and not by_id

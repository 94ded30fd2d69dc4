"""Python values as every supported database can store them, and back."""

from datetime import UTC, datetime

from chatledger.domain.messages import as_messages
from chatledger.domain.values import Json, decode, encode
from chatledger.errors import InvalidInput
from chatledger.log.commit import Commit
from chatledger.views.sql.tables import MAX_VALUE_BYTES

_MAX_NAME_LENGTH = 8192
_MAX_ROLE_LENGTH = 32


def check_columns(commit: Commit) -> None:
    """Refuse what is stored as it is and no column can hold: it would fail its whole batch."""
    names = commit.actor
    for event in commit.events:
        fields = event.__dict__
        names += f"{event.turn_id}{fields.get('owner')}{fields.get('reason')}"
        if event.type == "head.moved" and not 0 <= event.to <= commit.position.version:
            raise commit.damaged("is impossible: it moves the head to no message")
        if (message := fields.get("message")) is not None:
            role = message.get("role")
            if type(role) is not str or len(role) > _MAX_ROLE_LENGTH or "\0" in role:
                raise commit.damaged("holds a message with no valid role")
        if len(names) > _MAX_NAME_LENGTH or "\0" in names:
            raise commit.damaged("holds a malformed name")
        names = ""


def is_malformed(commit: Commit) -> bool:
    """Whether it holds JSON that no writer accepts. Anyone with access to NATS can store such."""
    for event in commit.events:
        fields = event.__dict__
        if event.type == "turn.delta" and not _are_fragments(fields):
            return True
        try:
            as_messages(fields.get("input") or fields.get("message") or [])
        except InvalidInput:
            return True
    return False


def _are_fragments(delta: Json) -> bool:
    """Whether each of a delta's tool calls and further choices has its index."""
    lists = [delta.get(name) or [] for name in ("tool_calls", "choices")]
    return all(
        isinstance(fragments, list)
        and all(
            isinstance(each, dict) and type(each.get("index")) is int and _are_fragments(each)
            for each in fragments
        )
        for fragments in lists
    )


def json_value(value: object) -> str | None:
    """The value as JSON, which spells NUL as an escape. None if it is too large for a row."""
    data = encode(value)
    return data.decode() if len(data) <= MAX_VALUE_BYTES else None


def body_value(message: Json, text: str) -> str | None:
    """The `body` of a message whose row has this `text`."""
    is_plain = message.get("content") == text and tuple(message) == ("role", "content")
    return "" if is_plain else json_value(message)


def message_value(role: str, text: str, body: str | None) -> Json:
    """The message in a row. With no `body` it was too large, and this is only its start."""
    return decode(body) if body else {"role": role, "content": text}


def text_value(text: str, most: int = MAX_VALUE_BYTES // 4) -> str:
    """Text to search and to analyse. PostgreSQL cannot store NUL, so this copy is not exact."""
    return text[:most].replace("\0", "\ufffd")


def time_value(time: datetime) -> datetime:
    """UTC with no zone, the one form that all three databases keep unchanged."""
    try:
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except OverflowError:  # A bound that is meant as "ever", in a zone that puts it past the end.
        return datetime.min if time.year == 1 else datetime.max  # noqa: DTZ901 (as stored)


def time_text(cell: datetime) -> str:
    """A stored time in ISO 8601."""
    return cell.isoformat(timespec="microseconds") + "Z"

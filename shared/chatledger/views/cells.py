"""Python values as every supported database can store them, and back."""

from datetime import UTC, datetime

from chatledger.domain.values import encode
from chatledger.views.tables import MAX_VALUE_BYTES


def json_cell(value: object) -> str | None:
    """The value as JSON, which spells NUL as an escape. None if it is too large for a row."""
    data = encode(value)
    return data.decode() if len(data) <= MAX_VALUE_BYTES else None


def text_cell(text: str, most: int = MAX_VALUE_BYTES // 4) -> str:
    """Text to search and to analyse. PostgreSQL cannot store NUL, so this copy is not exact."""
    return text[:most].replace("\0", "\ufffd")


def time_cell(time: datetime) -> datetime:
    """UTC with no zone, the one form that all three databases keep unchanged."""
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time


def time_text(cell: datetime) -> str:
    """A stored time in ISO 8601."""
    return cell.isoformat(timespec="microseconds") + "Z"

"""What the data dir says of a ledger: its admin key, and whether its log is embedded."""

import json
from contextlib import suppress

from chatledger.errors import Misconfigured
from chatledger.settings import Settings
from chatledger.support.files import data_dir_errors, make_data_dir, read_or_create_secret

_EXTERNAL_LOG = "external-log"


def admin_key(settings: Settings) -> str:
    """The admin key from the settings, or else the one generated once into the data dir."""
    if settings.admin_key is not None:
        return settings.admin_key.get_secret_value()
    data_dir = make_data_dir(settings.data_dir)
    with data_dir_errors(data_dir):
        return read_or_create_secret(data_dir / "admin.key", 24)


def embedded_ledger(settings: Settings) -> dict[str, str] | None:
    """The stream metadata of the data dir's embedded log, if that holds any commit."""
    streams = settings.data_dir.expanduser() / "nats/jetstream/$G/streams"
    if not any(block.stat().st_size for block in streams.glob("CHAT_[0-9]*/msgs/*.blk")):
        return None
    try:
        return dict(json.loads((streams / "CHAT_0/meta.inf").read_bytes())["metadata"])
    except (OSError, ValueError, KeyError):
        return {}


def note_external_log(settings: Settings) -> None:
    """Remember that the data dir belongs to a log on another server, if it is used at all."""
    path = settings.data_dir.expanduser()
    if (settings.database_url is None or path.is_dir()) and not (path / "nats").exists():
        with suppress(OSError, Misconfigured):  # It may be read-only.
            (make_data_dir(settings.data_dir) / _EXTERNAL_LOG).touch()


def forget_external_log(settings: Settings) -> None:
    """Let the data dir have an embedded log again."""
    (settings.data_dir.expanduser() / _EXTERNAL_LOG).unlink(missing_ok=True)


def require_no_external_log(settings: Settings) -> None:
    """Refuse to start an empty embedded log in the place of one on another server."""
    if (note := settings.data_dir.expanduser().absolute() / _EXTERNAL_LOG).exists():
        raise Misconfigured(
            f"CHATLEDGER_NATS_URL is not set, but {note.parent} has been used with one: set it "
            "again. For a separate ledger, set another CHATLEDGER_DATA_DIR. To restore a backup "
            f"into an embedded log here, delete {note}"
        )

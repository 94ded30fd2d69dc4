"""Structured logs on stderr: readable on a terminal, JSON anywhere else."""

import json
import logging
import sys
import traceback
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import structlog

_Entry = dict[str, Any]

_STANDARD = frozenset(vars(logging.makeLogRecord({})))
_OWN_LOGGERS = ("chatledger", "chatledger_services")
# These narrate every reconnect and request, and may quote a payload. We report what matters.
_NOISY_LOGGERS = (
    "aiohttp",
    "alembic",
    "faststream",
    "httpcore",
    "httpx",
    "httpx2",
    "nats",
    "openai",
)


def set_up_logs(level: int = logging.INFO) -> None:
    """Send structlog's and the standard library's records through one formatter."""
    structlog.configure(processors=[_as_record], logger_factory=structlog.stdlib.LoggerFactory())
    logging.basicConfig(handlers=[_Handler()], level=max(level, logging.WARNING), force=True)
    for name in _OWN_LOGGERS:
        logging.getLogger(name).setLevel(level)
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


class _Handler(logging.Handler):
    """Writes each record to stderr as one line, with the values that are bound to its request."""

    def __init__(self) -> None:
        super().__init__()
        self._stream = sys.stderr
        self._render: Callable[[_Entry], str] = json.JSONEncoder(default=repr).encode
        if sys.stderr.isatty():
            self._render = partial(structlog.dev.ConsoleRenderer(repr_native_str=True), None, "")

    def emit(self, record: logging.LogRecord) -> None:
        line = self._line(record)
        with suppress(OSError, ValueError):  # With stderr gone, there is nowhere to say so.
            self._stream.write(line)
            self._stream.flush()

    def _line(self, record: logging.LogRecord) -> str:
        """`handleError` would print a bad record's arguments, which may quote a message."""
        try:
            return self.format(record) + "\n"
        except Exception:
            fault = "a log record could not be formatted"
            place = record.name, record.levelno, record.pathname, record.lineno
            return self.format(logging.LogRecord(*place, fault, None, sys.exc_info())) + "\n"

    def format(self, record: logging.LogRecord) -> str:
        """An error's text and a frame's locals may quote a message, so both are left out."""
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        entry = {"event": record.getMessage().partition("\n")[0]}  # asyncio quotes errors below.
        entry |= structlog.contextvars.get_contextvars() | extra.pop("fields", {}) | extra
        entry["level"], entry["logger"] = record.levelname.lower(), record.name
        entry["timestamp"] = f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        if record.exc_info:
            entry["exception"] = _outline(record.exc_info[1])
        return self._render(entry)


def _as_record(_logger: object, _method: str, entry: MutableMapping[str, Any]) -> _Entry:
    """The arguments for the standard library's logger."""
    message, error = entry.pop("event"), entry.pop("exc_info", None)
    return {"msg": message, "exc_info": error, "extra": {"fields": entry}}


def _outline(error: BaseException | None) -> str:
    if error is None:
        return ""
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    frames = traceback.extract_tb(error.__traceback__)
    places = (f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)
    causes = (f"from {_outline(cause)}" for cause in inner if cause)
    return "\n".join([type(error).__name__, *places, *causes])

"""Structured logs on stderr: readable on a terminal, JSON anywhere else."""

import json
import logging
import sys
import traceback
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from contextvars import Context, copy_context
from datetime import UTC, datetime
from functools import cache, partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_Entry = dict[str, Any]

_HOLD_SECONDS = 0.1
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


def set_up_logs(level: int = logging.INFO, *, on_demand: bool = False) -> None:
    """Send structlog's and the standard library's records through one formatter.

    With `on_demand`, structlog is loaded for the first record, which a command seldom has.
    """
    if not on_demand:
        _set_up_structlog()
    logging.basicConfig(handlers=[_Handler()], level=max(level, logging.WARNING), force=True)
    for name in _OWN_LOGGERS:
        logging.getLogger(name).setLevel(level)
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


class _Handler(logging.Handler):
    """Routine lines of an event loop are written a moment later, together: no turn waits for them.

    A warning is written at once, after the lines before it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._stream = sys.stderr
        self._held: list[tuple[Context, logging.LogRecord]] = []
        self._flushes_on: AbstractEventLoop | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._held.append((copy_context(), record))
        if record.levelno > logging.INFO or (loop := _running_loop()) is None:
            self.flush()
        elif loop is not self._flushes_on:
            self._flushes_on = loop
            loop.call_later(_HOLD_SECONDS, self.flush)

    def flush(self) -> None:
        assert self.lock is not None
        with self.lock:
            held, self._held, self._flushes_on = self._held, [], None
            if lines := [context.run(self._line, record) for context, record in held]:
                with suppress(OSError, ValueError):  # With stderr gone, there is nowhere to say so.
                    self._stream.write("".join(lines))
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
        bound, render = _set_up_structlog()
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        entry = {"event": record.getMessage().partition("\n")[0]}  # asyncio quotes errors below.
        entry |= bound() | extra.pop("fields", {}) | extra
        entry["level"], entry["logger"] = record.levelname.lower(), record.name
        entry["timestamp"] = f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        if record.exc_info:
            entry["exception"] = _outline(record.exc_info[1])
        return render(entry)


def _running_loop() -> "AbstractEventLoop | None":
    with suppress(KeyError, RuntimeError):  # A short command may never import asyncio.
        loop: AbstractEventLoop = sys.modules["asyncio"].get_running_loop()
        return loop
    return None


@cache
def _set_up_structlog() -> tuple[Callable[[], _Entry], Callable[[_Entry], str]]:
    """What gives the values that are bound to the request, and what makes a line of an entry."""
    import structlog

    structlog.configure(processors=[_as_record], logger_factory=structlog.stdlib.LoggerFactory())
    bound = structlog.contextvars.get_contextvars
    if sys.stderr.isatty():
        return bound, partial(structlog.dev.ConsoleRenderer(repr_native_str=True), None, "")
    return bound, json.JSONEncoder(default=repr).encode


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

"""Structured logs on stderr: readable on a terminal, JSON anywhere else."""

import logging
import sys
import traceback
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from structlog.typing import EventDict, Processor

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
    handler = logging.StreamHandler()
    handler.setFormatter(_OnDemand() if on_demand else _set_up_structlog())
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    for name in _OWN_LOGGERS:
        logging.getLogger(name).setLevel(level)
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


class _OnDemand(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _set_up_structlog().format(record)


@cache
def _set_up_structlog() -> logging.Formatter:
    import structlog

    enrich: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *enrich, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    render: Processor = (
        structlog.dev.ConsoleRenderer(repr_native_str=True)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    return formatter(
        foreign_pre_chain=[*enrich, structlog.stdlib.ExtraAdder()],
        processors=[formatter.remove_processors_meta, _leave_out_values, render],
    )


def _leave_out_values(_logger: object, _method: str, entry: "EventDict") -> "EventDict":
    """An error's text and a frame's locals may quote a message, so keep only kinds and places."""
    entry["event"] = str(entry["event"]).partition("\n")[0]  # asyncio quotes errors below this.
    if info := entry.pop("exc_info", None):
        error = info[1] if isinstance(info, tuple) else sys.exception() if info is True else info
        entry["exception"] = _outline(error)
    return entry


def _outline(error: BaseException | None) -> str:
    if error is None:
        return ""
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    frames = traceback.extract_tb(error.__traceback__)
    places = (f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)
    causes = (f"from {_outline(cause)}" for cause in inner if cause)
    return "\n".join([type(error).__name__, *places, *causes])

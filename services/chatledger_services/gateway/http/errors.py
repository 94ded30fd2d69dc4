"""Errors: as `application/problem+json` (RFC 9457). Under /v1 each API spells its own."""

import traceback
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict

import structlog
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Scope

from chatledger import errors
from chatledger.access.grant import Forbidden, RateLimited, Unauthorized
from chatledger.domain.values import encode
from chatledger.models.errors import ProviderError, ProviderTimeout

MEDIA_TYPE = "application/problem+json"
_MOST_CAUSES = 5


class ShuttingDown(errors.Unavailable):
    """This gateway is stopping. Another can serve the request."""

    code = "shutting_down"


class UploadStalled(errors.LedgerError):
    """A request's body stopped coming, or only trickles."""

    code = "upload_stalled"


_STATUS: Mapping[type, int] = {
    errors.InvalidInput: 400,
    Unauthorized: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    UploadStalled: 408,
    errors.Conflict: 409,
    errors.Erased: 410,
    errors.TooLarge: 413,
    errors.QueueFull: 429,
    RateLimited: 429,
    errors.LedgerError: 500,
    ProviderError: 502,
    errors.Unavailable: 503,
    ProviderTimeout: 504,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Problem(TypedDict):
    """An error, as RFC 9457 has it. `code` is stable."""

    title: str
    status: int
    code: str
    detail: str
    expected: NotRequired[int]
    actual: NotRequired[int]
    conversations: NotRequired[int]


def problem_response(error: Exception) -> Response:
    """The answer to a request that raised `error`."""
    problem = report(error)
    status = problem["status"]
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(status)
    if isinstance(error, RateLimited):
        headers = {"Retry-After": str(error.retry_after)}
    return Response(encode(problem), status, headers, MEDIA_TYPE)


def report(error: Exception) -> Problem:
    """Describe `error` for the caller, and name it in the request's line of the log."""
    problem = _describe(error)
    structlog.contextvars.bind_contextvars(code=problem["code"])
    return problem


def invalid(causes: Sequence[Mapping[str, Any]]) -> errors.InvalidInput:
    """One error for what pydantic found. It names the fields, and quotes none of their values."""
    return errors.InvalidInput("; ".join(map(_cause, causes[:_MOST_CAUSES])))


def error_response(scope: Scope, error: Exception) -> Response:
    """The answer to any request that raised `error`, in the shape that its caller expects."""
    respond = scope["api"].error_response if "api" in scope else problem_response
    return respond(error)


def _describe(error: Exception) -> Problem:
    match error:
        case RequestValidationError():
            return _describe(invalid(error.errors()))
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return _problem(error.status_code, code, f"{error.detail}: /docs lists the routes")
        case errors.VersionConflict():
            problem = _problem(409, error.code, str(error))
            return problem | {"expected": error.expected, "actual": error.actual}
        case errors.ConfirmationNeeded():
            return _problem(409, error.code, str(error)) | {"conversations": error.conversations}
        case errors.LedgerError():
            status = next(_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS)
            return _problem(status, error.code, str(error))
    # An unexpected error's text may quote a message, so only its kind and place are kept.
    stack = [f"{at.filename}:{at.lineno}" for at in traceback.extract_tb(error.__traceback__)]
    structlog.contextvars.bind_contextvars(error=type(error).__name__, frames=stack[-8:])
    return _problem(500, "internal_error", "the gateway failed: find X-Request-Id in its log")


def _problem(status: int, code: str, detail: str) -> Problem:
    return {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}


def _cause(cause: Mapping[str, Any]) -> str:
    field = ".".join(str(part)[:80] for part in cause["loc"]) or "the body"
    if cause["type"] == "extra_forbidden":
        return f"there is no field named `{field}`"
    return f"{field}: {cause['msg']}"

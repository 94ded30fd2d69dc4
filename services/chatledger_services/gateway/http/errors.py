"""Errors: as `application/problem+json` (RFC 9457), and under /v1 in each API's own shape."""

import math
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
from chatledger.domain.values import Json, encode
from chatledger.models.errors import ProviderError, ProviderTimeout

MEDIA_TYPE = "application/problem+json"
_MOST_CAUSES = 5


class ShuttingDown(errors.Unavailable):
    """This gateway is stopping. Another can serve the request."""

    code = "shutting_down"


_STATUS: Mapping[type, int] = {
    errors.InvalidInput: 400,
    Unauthorized: 401,
    Forbidden: 403,
    errors.NotFound: 404,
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
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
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
    if f"{scope['path']}/".startswith("/v1/messages/"):
        return anthropic_error_response(error)
    speaks_openai = scope["path"].startswith("/v1/")
    return openai_error_response(error) if speaks_openai else problem_response(error)


def anthropic_error(error: Exception) -> tuple[int, Json]:
    """The status and the body. A provider's own error keeps both, if it has this shape."""
    status, body = openai_error(error)
    original = error.original if isinstance(error, ProviderError) else None
    if isinstance(original, dict) and original.get("type") == "error":
        return status, original
    kind = _ANTHROPIC_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return status, {"type": "error", "error": {"type": kind, "message": body["error"]["message"]}}


def anthropic_error_response(
    error: Exception, headers: Mapping[str, str] | None = None
) -> Response:
    """The answer to a request for Anthropic's API that raised `error`."""
    return _sdk_response(error, *anthropic_error(error), headers)


def openai_error(error: Exception) -> tuple[int, Json]:
    """The status and the body. A provider's own error keeps both."""
    problem = report(error)
    status = problem["status"]
    if isinstance(error, ProviderError):
        status = error.status if error.status and error.status >= 400 else status
        if error.body is not None:
            return status, error.body
    kind = "server_error" if status >= 500 else "invalid_request_error"
    fields = {"message": problem["detail"], "type": kind, "param": None, "code": problem["code"]}
    return status, {"error": fields}


def openai_error_response(error: Exception, headers: Mapping[str, str] | None = None) -> Response:
    """The answer to a request under /v1 that raised `error`."""
    return _sdk_response(error, *openai_error(error), headers)


def _sdk_response(
    error: Exception, status: int, body: Json, headers: Mapping[str, str] | None
) -> Response:
    """With the headers by which both makers' SDKs decide on a retry."""
    ours = dict(headers or {})
    if isinstance(error, ProviderError):
        if error.retry_after is not None:
            ours["Retry-After"] = str(math.ceil(error.retry_after))
            ours["Retry-After-Ms"] = str(round(error.retry_after * 1000))
    elif isinstance(error, RateLimited):
        ours["Retry-After"] = str(error.retry_after)
    elif status == 409:  # The SDK would otherwise send a cancelled turn again.
        ours["X-Should-Retry"] = "false"
    elif status in (429, 503):
        ours["Retry-After"] = "1"
    return Response(encode(body), status, ours, "application/json")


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

"""Anthropic Messages, for the providers that speak it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response

from chatledger.domain.attachments import references
from chatledger.domain.values import Json
from chatledger.domain.wire.anthropic import API, split_messages, stored_ids, system_of, to_params
from chatledger.errors import InvalidInput
from chatledger.models.sse import Frame
from chatledger_services.gateway.dependencies import LedgerDep
from chatledger_services.gateway.http.bodies import openapi_body
from chatledger_services.gateway.http.sse import MAY_STREAM
from chatledger_services.gateway.v1.anthropic.reader import MessageReader
from chatledger_services.gateway.v1.api import Api
from chatledger_services.gateway.v1.call import Call, whole_history
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.headers import HeaderRules
from chatledger_services.gateway.v1.placement import choose_conversation
from chatledger_services.gateway.v1.resent import Group, resent
from chatledger_services.gateway.v1.serving import serve_call
from chatledger_services.gateway.v1.upstream import Upstream

router = APIRouter(prefix="/v1/messages", tags=["Anthropic-compatible"])

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class AnthropicMessages(Api):
    """Requests are never translated, and always bring their own history."""

    name = API
    router = router
    paths = (router.prefix,)
    marker_header = "anthropic-version"
    key_header = "x-api-key"
    default_headers = (("anthropic-version", "2023-06-01"),)
    headers = HeaderRules(
        forwarded=("anthropic-*",),
        of_accounts=("anthropic-organization*", "anthropic-workspace*"),
        returned=("anthropic-ratelimit-*",),
    )

    async def prepare(self, asked: ClientRequest) -> Call:
        system = resent(system_of(asked.body))
        if not (said := asked.history(_read)):
            raise InvalidInput("`messages` must be a list that is not empty")
        if references(asked.unchecked):
            raise InvalidInput("the request holds the ledger's reference to an attachment")
        chat, client = await choose_conversation(asked, history := system + said)
        upstream = await _checked_upstream(asked, chat.conversation.project)
        send = whole_history(upstream, client, history, to_params(asked.body), API)
        return Call(chat, send, upstream, MessageReader, asked.raw)

    def is_native_to(self, provider: str | None, url: str) -> bool:
        return provider == API or url == "https://api.anthropic.com/v1"

    async def models(self, asked: ClientRequest, project: str, model: str | None) -> Response:
        """From the first of the project's providers that speaks this API."""
        own = await Upstream.of(asked, project)
        routed = (replace(own, name=name) for name in (own.name, *own.project.routes.values()))
        upstream = next((each for each in routed if each.speaks_api), None)
        if model is not None and ("/" in model or model.startswith(".")):
            raise InvalidInput("that is not the name of a model")
        return await (upstream or await _checked_upstream(asked, project)).pass_on(None)

    def error_body(self, status: int, error: Json) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": error["message"]}}

    def error_frame(self, error: Exception, sent: list[Frame]) -> Frame:
        return Frame.of(self.describe(error)[1], "error")


@router.post("", openapi_extra=openapi_body(), responses=MAY_STREAM)
async def create_message(request: Request, ledger: LedgerDep) -> Response:
    """Pass a request on to the provider, and record it as a turn."""
    return await serve_call(request, ledger)


@router.post("/count_tokens", openapi_extra=openapi_body())
async def count_tokens(request: Request, ledger: LedgerDep) -> Response:
    """The provider's count of a request's tokens. Nothing is recorded."""
    asked = await ClientRequest.read(request, ledger)
    project = (await choose_conversation(asked, ())).chat.conversation.project
    return await (await _checked_upstream(asked, project)).pass_on(asked.raw)


def _read(given: list[Any], start: int) -> Iterator[Group]:
    for item, messages in zip(given, split_messages(given, start), strict=True):
        yield Group(1, resent(messages), any(stored_ids(item)))


async def _checked_upstream(asked: ClientRequest, project: str) -> Upstream:
    """The provider of a request that may be sent to it.

    An operator's project that names no provider also reaches the one named `anthropic`.
    """
    thread = asked.body.get("thread")
    if isinstance(thread, dict) and thread.get("previous_message_id"):
        raise InvalidInput("`thread` would hide the history from the record: send it whole")
    upstream = await Upstream.of(asked, project)
    remedy = "add `anthropic` to its APIs, or route the model to a provider that does"
    if not upstream.speaks_api and upstream.name is None:
        if await asked.http.app.state.authenticator.ownership.is_owned(project):
            remedy = "the operator can give it one that does"
        elif API in asked.ledger.settings.providers:
            upstream = replace(upstream, name=API)
        else:
            remedy = "set CHATLEDGER_PROVIDERS__ANTHROPIC__API_KEY"
    if not upstream.speaks_api:
        raise InvalidInput(f"the provider of {project} does not speak Anthropic Messages: {remedy}")
    await upstream.guard({*stored_ids(asked.unchecked)})
    return upstream

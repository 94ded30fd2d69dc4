"""An auditor's routes. Those of one conversation read the log, and work while views are down."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse
from msgspec import Raw

from chatledger import Page
from chatledger.audit.bundle_reader import recalled_keys
from chatledger.audit.prompts import RecordedPrompt
from chatledger.audit.reads import Read, ReadRange
from chatledger.audit.replay import ConversationCheck, Replay
from chatledger.domain.attachments import AttachmentForm
from chatledger.domain.values import encode
from chatledger.views.pages import number_in
from chatledger_services.gateway.auth.reads import record_read
from chatledger_services.gateway.dependencies import CONVERSATION, ChatDep, LedgerDep, Limit
from chatledger_services.gateway.http.bodies import JsonRoute, openapi_text

router = APIRouter(tags=["audit"], route_class=JsonRoute)

_PAGE_BYTES = 16 * 2**20

At = Annotated[str | None, Query(description="A version, or a time: UTC if it has no zone")]


async def _scratch_file() -> AsyncIterator[Path]:
    """It lasts until the response has been sent, or its reader has left."""
    with tempfile.TemporaryDirectory(prefix="chatledger-") as folder:
        yield Path(folder, "download")


ScratchFile = Annotated[Path, Depends(_scratch_file)]


@router.get(f"{CONVERSATION}/replay")
async def replay(
    request: Request, chat: ChatDep, at: At = None, attachments: AttachmentForm = "inline"
) -> Replay:
    """The messages that the user saw then, and the latest request to a model up to then."""
    then = await chat.replay(at=at, attachments=attachments)
    await record_read(request, then.request.recalled if then.request else ())
    return then


@router.get(f"{CONVERSATION}/prompts", response_model=Page[RecordedPrompt])
async def list_prompts(
    request: Request, chat: ChatDep, limit: Limit = 50, cursor: str | None = None
) -> Page[Raw]:
    """A page of the exact requests, oldest first. A page of very large ones ends early."""
    items: list[Raw] = []
    recalled: list[str] = []
    following = None
    size, version = 0, number_in(cursor) if cursor else 0
    async with aclosing(chat.prompts(version)) as prompts:
        async for prompt in prompts:
            if len(items) == limit or size > _PAGE_BYTES:
                following = str(version)
                break
            recalled += prompt.recalled
            items.append(Raw(encode(prompt)))
            size, version = size + len(items[-1]), prompt.version
    await record_read(request, recalled)
    return Page(items, following)


@router.get(f"{CONVERSATION}/verify")
async def verify(chat: ChatDep) -> ConversationCheck:
    """Whether the chain holds, and every request matches its hash."""
    return await chat.verify()


@router.get(f"{CONVERSATION}/bundle", responses=openapi_text("application/zip"))
async def download_bundle(
    request: Request, ledger: LedgerDep, chat: ChatDep, path: ScratchFile
) -> Response:
    """The conversation as a zip that `chatledger verify` checks offline."""
    await ledger.export_bundle(path, conversation=chat.id)
    await record_read(request, recalled_keys(path))
    name = f"chatledger-{chat.conversation.key}.zip"
    headers = {"Cache-Control": "no-store"}
    return FileResponse(path, headers=headers, media_type="application/zip", filename=name)


@router.get("/api/report", responses=openapi_text("text/html"))
async def download_report(
    request: Request,
    ledger: LedgerDep,
    path: ScratchFile,
    project: str | None = None,
    user: str | None = None,
    conversation: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Response:
    """One HTML page of what a user said in a period, and of what the model saw."""
    await ledger.export_report(
        path, project=project, user=user, conversation=conversation, since=since, until=until
    )
    await record_read(request, ReadRange.of(project, user, conversation, since, until))
    headers = {"Content-Security-Policy": "sandbox"}
    return FileResponse(path, headers=headers, media_type="text/html", filename="report.html")


@router.get("/api/reads")
async def list_reads(
    ledger: LedgerDep,
    conversation: str | None = None,
    user: str | None = None,
    actor: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Page[Read]:
    """A page of who read other people's text, newest first."""
    return await ledger.reads(
        conversation, user=user, actor=actor, since=since, until=until, limit=limit, cursor=cursor
    )

"""What the user saw and what the model saw, from the log alone."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial

import msgspec

from chatledger.audit.late_requests import PartialPast
from chatledger.audit.past import Moment, PastState, as_moment
from chatledger.audit.pieces import Piece, pieces_by_id
from chatledger.audit.prompts import RecordedPrompt, RequestMismatch, RequestResolver, read_quote
from chatledger.domain.ids import ConversationId
from chatledger.domain.messages import HistoryMessage
from chatledger.errors import Erased, NotFound
from chatledger.log.attachments import check_attachments, with_attachments
from chatledger.log.commit import Damaged
from chatledger.log.log import Log

_FOLDED_VERSIONS = 1000
"""Up to here, folding from the start is as quick as searching."""


@dataclass(frozen=True, slots=True)
class Replay:
    """A conversation as of `version`: its history then, and the latest request up to then."""

    version: int
    messages: list[HistoryMessage]
    request: RecordedPrompt | None
    pieces: dict[int, list[Piece]]
    """By its id, how to show each message that holds calls, boilerplate or an API's own items."""


class ConversationCheck(msgspec.Struct, frozen=True, omit_defaults=True):
    """Whether one conversation is sound, and how far it could be read."""

    ok: bool
    version: int
    commits: int
    cause: str | None = None


async def read_replay(
    log: Log, conversation: ConversationId, at: Moment | str | None, *, links: bool = False
) -> Replay:
    """The conversation as it was at a version or a time."""
    past = PastState(conversation)
    await past.read(log, at)
    latest = next(reversed(past.requests.values()), None)
    request = await _resolver(log, past).prompt(latest) if latest else None
    messages, thread = past.messages(links=links), past.state.thread
    if not links:  # With links, the request keeps its references.
        messages = await with_attachments(log, log.address(conversation), messages)
        request = request and await _whole(log, past, request)
    chore = thread.purpose if thread and thread.is_side else None
    return Replay(past.state.version, messages, request, pieces_by_id(messages, chore))


async def read_prompts(
    log: Log, conversation: ConversationId, after: int, at: Moment | str | None
) -> AsyncGenerator[RecordedPrompt]:
    """The requests after a version, in the order they were made. The log is read as they are."""
    past, moment = PastState(conversation), as_moment(at)
    if isinstance(moment, int) and not await _has_version(log, conversation, moment):
        await PastState(conversation).read(log, moment)  # It names the cause.
    if moment is None and after > _FOLDED_VERSIONS:
        # The whole fold finds what a search cannot, as in an archive, and names any damage.
        with suppress(RequestMismatch, Damaged):
            async with aclosing(_late_prompts(log, conversation, after)) as prompts:
                async for prompt in prompts:
                    after = prompt.version
                    yield prompt
            if await log.head(log.address(conversation)):
                return
    resolver = _resolver(log, past)
    async with aclosing(past.read_requests(log, after, moment)) as requests:
        async for asked in requests:
            yield await _whole(log, past, await resolver.prompt(asked))


async def check(
    log: Log,
    conversation: ConversationId,
    require_whole: Callable[[ConversationId], Awaitable[None]],
) -> ConversationCheck:
    """Check the chain, every request against its hash, and that no view has seen more."""
    past, cause = PastState(conversation), None
    try:
        try:
            await past.read(log)
        except NotFound:
            await require_whole(conversation)
            raise
        await require_whole(conversation)
        resolver = _resolver(log, past)
        for asked in past.requests.values():
            await resolver.prove(asked)
        for commit in past.with_attachments:
            await check_attachments(log, commit)
    except Erased:
        (tombstone,) = [each async for each in log.read_versions(log.address(conversation))]
        return ConversationCheck(True, tombstone.position.version, 1)
    except (Damaged, RequestMismatch) as error:
        cause = str(error)
    return ConversationCheck(cause is None, past.state.version, past.commits, cause)


async def _late_prompts(
    log: Log, conversation: ConversationId, after: int
) -> AsyncGenerator[RecordedPrompt]:
    past = PartialPast(log, conversation, after)
    resolver = _resolver(log, past)
    async with aclosing(past.read_requests(log, after, None)) as requests:
        async for asked in requests:
            await past.fetch(asked)
            yield await _whole(log, past, await resolver.prompt(asked))


def _resolver(log: Log, past: PastState) -> RequestResolver:
    async def read_past(conversation: ConversationId) -> PastState:
        await (other := PastState(conversation)).read(log)
        return other

    return RequestResolver(partial(read_quote, log), past, read_past)


async def _whole(log: Log, past: PastState, prompt: RecordedPrompt) -> RecordedPrompt:
    if not past.with_attachments:
        return prompt
    body = await with_attachments(log, log.address(past.conversation), prompt.body)
    return msgspec.structs.replace(prompt, body=body)


async def _has_version(log: Log, conversation: ConversationId, version: int) -> bool:
    commits = log.read_versions(log.address(conversation), version, version)
    return bool([commit async for commit in commits])

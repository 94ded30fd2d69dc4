"""The ids that responses have given out, and what each of them may open.

A response id opens only what its key reaches, and any other is answered as an unknown one. An id
that only a removed or erased conversation gave out opens nothing. An item that brings its own
content needs no record.
"""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase

from cachetools import TTLCache

from chatledger.domain.ids import ConversationId
from chatledger.domain.projects import Project
from chatledger.errors import NotFound
from chatledger.store.loader import Loader
from chatledger.views.history.issued_ids import IssuedAt, deletion_of, find_ids
from chatledger.views.reader import ViewReader

Reach = Callable[[ConversationId], bool]
"""Whether the caller may use a conversation."""

_CACHED = 50_000
_CACHED_SECONDS = 600


class IssuedIds:
    """The history view is the index. Ids that this process has lately met need no query."""

    def __init__(self, views: ViewReader, loader: Loader) -> None:
        self._views = views
        self._loader = loader
        self._cache: TTLCache[str, IssuedAt] = TTLCache(_CACHED, _CACHED_SECONDS)

    def remember(self, ids: Iterable[str], at: IssuedAt) -> None:
        """Note ids that the log has just taken."""
        self._cache.update(dict.fromkeys(ids, at))

    async def find(
        self, ids: Collection[str], accepts: Callable[[IssuedAt], bool]
    ) -> dict[str, IssuedAt]:
        """Where each id was given out. One that is unknown, or not accepted, is left out."""
        found = {each: at for each in ids if (at := self._cache.get(each)) and accepts(at)}
        for read in (self._views.read_stale, self._views.read_fresh):
            if missing := [each for each in ids if each not in found]:
                for each, at in await read("history", find_ids, missing):
                    if accepts(at):
                        found[each] = self._cache[each] = at
        return found

    async def is_deleted(self, conversation: ConversationId, turn_id: str) -> bool:
        """Whether the response of this turn or side call has been deleted."""
        ids = [deletion_of(turn_id)]
        return bool(await self.find(ids, lambda at: at.conversation == conversation))

    async def require_own(self, ids: Collection[str], name: str, project: Project) -> None:
        """Projects share a provider's key, so the provider would open any project's file."""
        unlisted = [each for each in ids if not is_allowed(each, project)]
        gone: set[ConversationId] = set()

        def is_own(at: IssuedAt) -> bool:
            return at.conversation.project == name and at.conversation not in gone

        found = await self.find(unlisted, is_own)
        while newly_gone := await self._gone({at.conversation for at in found.values()}):
            gone |= newly_gone
            found = await self.find(unlisted, is_own)
        if foreign := sorted(set(unlisted) - found.keys()):
            raise NotFound(
                f"{foreign[0][:256]!r} was not recorded for the project {name!r}: "
                "the operator can allow it in the project's `upstream_ids`"
            )

    async def _gone(self, conversations: set[ConversationId]) -> set[ConversationId]:
        """The provider still holds what these gave out, but nobody may have it opened."""
        states = {each: await self._loader.state(each) for each in conversations}
        return {each for each, state in states.items() if state.removed or state.erased}


def is_allowed(upstream_id: str, project: Project) -> bool:
    """Whether the operator has given the project this id."""
    return any(fnmatchcase(upstream_id, pattern) for pattern in project.upstream_ids)

"""The ids that providers have given out, and what each of them may open.

Projects share a provider's key, so the provider would open any project's file or item. An id that
only a removed or erased conversation gave out opens nothing.
"""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from cachetools import TTLCache

from chatledger.domain.ids import ConversationId, key_of
from chatledger.domain.projects import Project
from chatledger.errors import NotFound
from chatledger.store.loader import Loader
from chatledger.support.circuit_breaker import CircuitBreaker
from chatledger.views.history.issued_ids import IssuedAt, deletion_of, find_ids
from chatledger.views.reader import ViewReader

Reach = Callable[[ConversationId], bool]
"""Whether the caller may use a conversation."""

_CACHED = 50_000
_CACHED_SECONDS = 600
_PAUSE_SECONDS = 5


class IdOwner(NamedTuple):
    """Whose ids a request may use: a project's, or with a person's key, one user's in it."""

    project: str
    settings: Project
    user: str | None

    def has(self, at: IssuedAt) -> bool:
        """Whether the id was given out to this owner."""
        named = at.conversation
        return named.project == self.project and self.user in (None, named.user)

    def may_share(self, name: str) -> bool:
        """Whether the operator allows an id that another was given. No pattern lets a person."""
        return name in self.settings.upstream_ids if self.user else is_allowed(name, self.settings)


class IssuedIds:
    """The history view is the index. Ids that this process has lately met need no query."""

    def __init__(self, views: ViewReader, loader: Loader) -> None:
        self._views = views
        self._loader = loader
        self._cache: TTLCache[str, IssuedAt] = TTLCache(_CACHED, _CACHED_SECONDS)
        self._labels: TTLCache[tuple[object, ...], bool] = TTLCache(_CACHED, _CACHED_SECONDS)
        self._breaker = CircuitBreaker(
            "the history view does not answer, so the ids of whole items are not checked",
            _PAUSE_SECONDS,
        )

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

    async def require_own(self, ids: Collection[str], owner: IdOwner) -> None:
        """Refuse an id that would fetch something, unless the owner was given or allowed it."""
        unlisted = {each for each in ids if not is_allowed(each, owner.settings)}
        await self.require_not_anothers({*ids} - unlisted, owner)
        gone: set[ConversationId] = set()

        def is_own(at: IssuedAt) -> bool:
            return owner.has(at) and at.conversation not in gone

        found = await self.find(unlisted, is_own)
        while newly_gone := await self._gone({at.conversation for at in found.values()}):
            gone |= newly_gone
            found = await self.find(unlisted, is_own)
        if foreign := sorted(unlisted - found.keys()):
            raise _not_recorded(foreign[0], owner)

    async def require_not_anothers(self, ids: Collection[str], owner: IdOwner) -> None:
        """Refuse the id of an item that brings its content, if it was given only to others.

        Clients make most of these ids up, and send them again at every step.
        """
        keys = {each: (owner.project, owner.user, key_of(each)) for each in ids}  # Ids may be huge.
        unseen = [each for each, key in keys.items() if key not in self._labels]
        unseen = [each for each in unseen if not owner.may_share(each)]
        if unseen and not self._breaker.is_open:
            with self._breaker.trip_on_outage():  # No turn fails for want of the database.
                found = await self._views.read_fresh("history", find_ids, unseen)
                own = {each for each, at in found if owner.has(at)}
                if foreign := sorted({each for each, _ in found} - own):
                    raise _not_recorded(foreign[0], owner)
                self._labels.update({keys[each]: True for each in unseen})

    async def _gone(self, conversations: set[ConversationId]) -> set[ConversationId]:
        """The provider still holds what these gave out, but nobody may have it opened."""
        states = {each: await self._loader.state(each) for each in conversations}
        return {each for each, state in states.items() if state.removed or state.erased}


def is_allowed(upstream_id: str, project: Project) -> bool:
    """Whether the operator has given the project this id."""
    return any(fnmatchcase(upstream_id, pattern) for pattern in project.upstream_ids)


def _not_recorded(upstream_id: str, owner: IdOwner) -> NotFound:
    whom = "this key's user in " if owner.user else ""
    return NotFound(
        f"{upstream_id[:256]!r} was not recorded for {whom}the project {owner.project!r}: "
        "the operator can allow it in the project's `upstream_ids`"
    )

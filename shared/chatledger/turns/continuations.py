"""Joining a request that names no conversation to the one that it repeats and extends.

The longest matching branch wins, and a tie matches nothing. A branch of one plain exchange also
needs the same system prompt. The index holds only hashes, which are keyed in an encrypted ledger.
"""

from collections.abc import Sequence
from contextlib import suppress

from chatledger.domain.alignment import is_whole_branch
from chatledger.domain.ids import ConversationId
from chatledger.domain.values import Json
from chatledger.errors import Quarantined
from chatledger.log.encryption import Keyring
from chatledger.store.loader import Loader
from chatledger.support.circuit_breaker import CircuitBreaker
from chatledger.views.history.branch_index import branch_keys, longest_branches
from chatledger.views.reader import ViewReader

_PAUSE_SECONDS = 5


class Continuations:
    """The history view proposes conversations, and their own state decides."""

    def __init__(self, views: ViewReader, loader: Loader, keyring: Keyring | None) -> None:
        self._views = views
        self._loader = loader
        self._keyring = keyring
        self._breaker = CircuitBreaker(
            "the history view does not answer, so unnamed requests begin new conversations",
            _PAUSE_SECONDS,
        )

    async def find(
        self, like: ConversationId, caller: str, messages: Sequence[Json], params: Json
    ) -> ConversationId | None:
        """The one conversation of the same user and project whose whole branch is extended."""
        keys = branch_keys(self._keyring, like.user, like.project, caller, messages)
        if not keys or self._breaker.is_open:
            return None
        candidates, length, matches = list[ConversationId](), 0, []
        with self._breaker.trip_on_outage():  # No turn fails for want of the database.
            candidates, length = await self._views.read_fresh("history", longest_branches, keys)
        for candidate in candidates:
            with suppress(Quarantined):
                if is_whole_branch(await self._loader.state(candidate), messages[:length], params):
                    matches.append(candidate)
            if len(matches) > 1:
                return None
        return matches[0] if matches else None

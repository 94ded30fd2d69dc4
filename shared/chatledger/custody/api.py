"""What a privacy officer asks of the ledger."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from chatledger.custody import erasure
from chatledger.custody.archiving import archive
from chatledger.custody.backup import back_up
from chatledger.custody.backup_file import Manifest
from chatledger.custody.receipts import Receipt
from chatledger.domain.custody import Hold
from chatledger.domain.ids import ConversationId, check_name, parse_conversation
from chatledger.domain.values import Json, storable
from chatledger.errors import Conflict, InvalidInput, Misconfigured, NotFound
from chatledger.handle import Handle
from chatledger.views.health import conversations_of, idle_conversations


class Custody(Handle):
    """The part of `Ledger` that a privacy officer uses."""

    async def erase(
        self, conversation: str | None = None, *, user: str | None = None, dry_run: bool = False
    ) -> Receipt:
        """Erase a conversation, or everything of a user in every project. It cannot be undone."""
        chosen = await self._choose(conversation, user)
        return await erasure.erase(self.runtime, chosen, self.actor, dry_run=dry_run)

    async def hold(
        self, conversation: str | None = None, *, user: str | None = None, reason: str | None = None
    ) -> int:
        """Forbid the erasure of a conversation, or of those a user has now. Returns how many."""
        return await self._set_hold(conversation, user, True, reason)

    async def release(
        self, conversation: str | None = None, *, user: str | None = None, reason: str | None = None
    ) -> int:
        """Lift a hold. Returns how many conversations were under one."""
        return await self._set_hold(conversation, user, False, reason)

    async def archive(
        self,
        conversation: str | None = None,
        *,
        idle_days: float = 90,
        project: str | None = None,
        to: str | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Json:
        """Move one conversation, or all that are idle, to files. They still read and continue."""
        runtime, settings = self.runtime, self.runtime.settings
        if to is None and settings.nats_url is not None and settings.archive_url is None:
            # Other processes have other data dirs, so name this one.
            to = runtime.log.segments.home
        location = to and runtime.log.segments.location(to)
        if conversation is not None:
            [chosen] = await self._choose(conversation, None)
            moved = [await archive(runtime, chosen, self.actor, location)]
        else:
            if not 0 <= idle_days <= 36_500:
                raise InvalidInput(f"idle_days must be from 0 to 36500, not {idle_days}")
            before, moved = datetime.now(UTC) - timedelta(days=idle_days), []
            idle = await runtime.views.up_to_date(
                "history", idle_conversations, before, project=project
            )
            for done, each in enumerate(idle, 1):
                with suppress(Conflict):  # It is in use, erased or damaged: the others still go.
                    moved.append(await archive(runtime, each, self.actor, location))
                if on_progress:
                    on_progress(done, len(idle))
        return {"conversations": sum(map(bool, moved)), "commits": sum(moved)}

    async def backup(
        self, file: str | Path, on_progress: Callable[[int, int], None] | None = None
    ) -> Manifest:
        """Copy the log, its blobs and archives, and the vault to a new file, while all goes on."""
        made = await back_up(self.runtime.log, Path(file), on_progress)
        await self.record_act("ledger.backed_up", {"commits": made.commits})
        return made

    async def rotate_key(self) -> int:
        """Wrap every key with the current master key, and retire the previous one."""
        if (keyring := self.runtime.log.keyring) is None:
            raise Misconfigured("this ledger is not encrypted: set CHATLEDGER_ENCRYPTION_KEY")
        count = await keyring.rotate()
        await self.record_act("ledger.key_rotated", {"keys": count})
        return count

    async def _set_hold(
        self, conversation: str | None, user: str | None, held: bool, reason: str | None
    ) -> int:
        command = Hold(held, reason and storable(reason[:2000], "the reason"))
        chosen, execute = await self._choose(conversation, user), self.runtime.writer.execute
        return sum([(await execute(each, command, self.actor))[0] for each in chosen])

    async def _choose(self, conversation: str | None, user: str | None) -> list[ConversationId]:
        if (conversation is None) == (user is None):
            raise InvalidInput("name either a conversation or a user")
        if conversation is None:
            name = check_name(user, "user")
            return await self.runtime.views.up_to_date("history", conversations_of, name)
        chosen, log = parse_conversation(conversation), self.runtime.log
        if await log.head(log.address(chosen)) is None:
            raise NotFound(f"there is no conversation {chosen}")
        return [chosen]

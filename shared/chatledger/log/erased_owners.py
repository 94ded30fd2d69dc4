"""Whose each erased conversation was, kept in the vault by keys alone.

A tombstone names no user. Without this, nothing could say who had read an erased user's text, or
which of a user's conversations a bundle or an export lacks.
"""

from collections import defaultdict
from collections.abc import Iterable

from chatledger.domain.ids import ConversationId, key_of, new_id
from chatledger.log.vault import Vault
from chatledger.support.tasks import map_concurrently

_PER_ITEM = 5000
"""So many keys and projects fit one NATS message."""


async def note_owners(vault: Vault, erasing: Iterable[ConversationId], alias: str | None) -> None:
    """Note each conversation under its user's key, and under `alias`, which is another such key."""
    items = defaultdict[tuple[str, int], dict[str, str]](dict)
    for number, each in enumerate(erasing):
        for user_key in filter(None, {key_of(each.user), alias}):
            items[f"erased-{user_key}", number // _PER_ITEM][each.key] = each.project
    await map_concurrently(lambda item: vault.put(item[0], new_id(), items[item]), items)


async def erased_of(vault: Vault, user: str) -> dict[str, str]:
    """The project, by key, of each of a user's conversations whose erasure was ever begun."""
    items = vault.items(f"erased-{key_of(user)}")
    return {key: project async for item in items for key, project in item.value.items()}

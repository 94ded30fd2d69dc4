"""API keys. The vault holds only a hash of each."""

import asyncio
import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

import msgspec

from chatledger.access.accounts import Accounts, Ownership
from chatledger.access.grant import ADMIN, KEY_ROLES, Forbidden, Grant, KeyRole
from chatledger.access.vault_cache import VaultCache
from chatledger.api.internals import parts_of
from chatledger.api.ledger import Ledger
from chatledger.custody.restore_list import KeyRevoked, revoking
from chatledger.domain.ids import ANONYMOUS, USER, check_name, check_project, new_id, user_id
from chatledger.domain.values import Json, Timestamp
from chatledger.errors import InvalidInput, LedgerError, NotFound
from chatledger.support.files import atomic_write, data_dir_errors

MAX_KEYS_OF_AN_ACCOUNT = 50
MAX_PROJECTS_OF_A_KEY = 100
_USES = "key_use"
_USE_PERIOD_SECONDS = 600
"""A process notes a key's use once in this time, so that other requests wait for no write."""
_NOTE_SECONDS = 2
_KEY = re.compile(r"clk_(?P<id>[0-9a-f]{16})_[0-9a-f]{48}")
_ACTORS = re.compile(rf"{ADMIN.name}|{USER}|ledger|library|retention|cli:.*")


class Key(TypedDict):
    """An API key. Null `projects` are all of them. With a `user`, it is that person's alone."""

    id: str
    name: str
    roles: list[KeyRole]
    projects: list[str] | None
    user: str | None
    created_at: Timestamp


class ListedKey(Key):
    """A key, with its last use to within ten minutes."""

    last_used_at: Timestamp | None


class NewKey(Key):
    """A key with its secret, which is never shown again."""

    key: str


class Keys:
    """An admin makes, sees and revokes only the keys that lie within its own projects."""

    def __init__(self, ledger: Ledger, accounts: Accounts, ownership: Ownership) -> None:
        self._parts = parts_of(ledger)
        self._accounts = accounts
        self._ownership = ownership
        self._vault_cache = VaultCache(self._parts.vault, "apikey")
        self._next_note: dict[str, float] = {}

    async def create(
        self,
        name: str,
        roles: Collection[str],
        projects: Collection[str] | None,
        user: str | None = None,
        *,
        by: Grant,
    ) -> NewKey:
        """The new key's description, with the `key` itself, which is never shown again."""
        item = _describe(name, roles, projects, user)
        if not by.covers(_scope(item)):
            raise Forbidden("a key cannot reach further than its maker: name your own `projects`")
        if by.account is not None:
            made = sum(each["account"] == by.account for each in await self._vault_cache.all())
            if made >= MAX_KEYS_OF_AN_ACCOUNT:
                raise Forbidden(f"an account may have {MAX_KEYS_OF_AN_ACCOUNT} keys: revoke one")
        for project in projects or ():
            await self._ownership.require_no_stranger(by, project)
        for project in projects or ():
            await self._ownership.reserve(project)
        await self._parts.record_act(by.actor, "key.created", _for_the_log(item), done=False)
        return {**item, "key": await self._store(item, by.account)}

    async def ensure_app_key(self, path: Path) -> None:
        """Write a new producer's key to the file, unless it holds one that works.

        Like the admin key, it is no event: a log that nobody has used must still take a restore.
        """
        with data_dir_errors(path):
            with suppress(FileNotFoundError):
                held = await asyncio.to_thread(path.read_text, errors="replace")
                if await self._find(held.strip()):
                    return
            with atomic_write(path) as file:
                key = await self._store(_describe("app", ["producer"], None, None), None)
                file.write(f"{key}\n".encode())

    async def all(self, *, by: Grant) -> list[ListedKey]:
        """Their descriptions, oldest first. `last_used_at` may be ten minutes early."""
        items = [item for item in await self._vault_cache.all() if by.covers(_scope(item))]
        used = {use["id"]: use["at"] async for use, _ in self._parts.vault.items(_USES)}
        listed = [{"user": None, **each, "last_used_at": used.get(each["id"])} for each in items]
        return msgspec.convert(listed, list[ListedKey])  # It leaves out the hash and the account.

    async def revoke(self, key_id: str, *, by: Grant) -> None:
        """End a key on every gateway, with its sessions and the tokens that it made."""
        item = await self._vault_cache.fresh(key_id)
        if item is None or not by.covers(_scope(item)):
            raise NotFound("there is no key with that id")
        await self._end(item, by.actor)

    async def revoke_made_by(self, account: str, *, by: str) -> None:
        """End every key of an account."""
        for item in await self._vault_cache.all():
            if item["account"] == account:
                await self._end(item, by)

    async def verify(self, key: str) -> Grant | None:
        """What this key allows, if it is one."""
        if (item := await self._find(key)) is None:
            return None
        await self._note_use(item["id"])
        return await self._grant(item)

    async def grant(self, key_id: str) -> Grant | None:
        """What the key with this id allows, unless it has been revoked."""
        return await self._grant(item) if (item := await self._vault_cache.get(key_id)) else None

    async def _store(self, item: Key, account: str | None) -> str:
        key = f"clk_{item['id']}_{secrets.token_hex(24)}"
        await self._vault_cache.add(item["id"], {**item, "hash": digest(key), "account": account})
        return key

    async def _find(self, key: str) -> Json | None:
        parts = _KEY.fullmatch(key)
        item = await self._vault_cache.get(parts["id"]) if parts else None
        return item if item and hmac.compare_digest(item["hash"], digest(key)) else None

    async def _note_use(self, key_id: str) -> None:
        if time.monotonic() < self._next_note.get(key_id, 0):
            return
        self._next_note[key_id] = time.monotonic() + _USE_PERIOD_SECONDS
        vault = self._parts.vault
        with suppress(LedgerError, TimeoutError):  # A key works during an outage too.
            async with asyncio.timeout(_NOTE_SECONDS):
                _, revision = await vault.get(_USES, key_id) or ({}, 0)
                await vault.put(_USES, key_id, {"id": key_id, "at": _now()}, revision)

    async def _end(self, item: Json, actor: str) -> None:
        async with revoking(self._parts, KeyRevoked(item["id"])):
            await self._vault_cache.remove(item["id"])
            await self._parts.record_act(actor, "key.revoked", _for_the_log(item))
        await self._parts.vault.delete(_USES, item["id"])

    async def _grant(self, item: Json) -> Grant:
        projects, owner = _scope(item), item["account"]
        if owner is not None:  # It loses a project when its account does.
            account = await self._accounts.get(owner) or {}
            projects = frozenset(item["projects"]).intersection(account.get("projects", ()))
        roles = frozenset(item["roles"])
        return Grant("key", item["id"], item["name"], roles, projects, item.get("user"), owner)


def digest(key: str) -> str:
    """A key is 192 random bits, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(key.encode()).hexdigest()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _scope(item: Key | Json) -> frozenset[str] | None:
    return None if item["projects"] is None else frozenset(item["projects"])


def _for_the_log(item: Key | Json) -> Json:
    """Describe a key in an event. A person's key goes unnamed, since acts outlive an erasure."""
    named = {"personal": True} if item.get("user") else {"name": item["name"]}
    return {"id": item["id"], **named, "roles": item["roles"], "projects": item["projects"]}


def _describe(
    name: str, roles: Collection[str], projects: Collection[str] | None, user: str | None
) -> Key:
    if _ACTORS.fullmatch(check_name(name, "a key's name")):
        raise InvalidInput(f"events already use `{name}` as an actor: give the key another name")
    if not roles or not set(roles) <= set(KEY_ROLES):
        raise InvalidInput(f"a key needs one or more of the roles {', '.join(KEY_ROLES)}")
    if projects is not None and not 0 < len(projects) <= MAX_PROJECTS_OF_A_KEY:
        raise InvalidInput(f"name from 1 to {MAX_PROJECTS_OF_A_KEY} projects, or null for all")
    if user is not None and set(roles) != {"producer"}:
        raise InvalidInput("a key with a `user` has the role producer, and no other")
    if user == ANONYMOUS:
        raise InvalidInput(f"`{ANONYMOUS}` is everyone who names no user: give one person's id")
    return {
        "id": new_id(),
        "name": name,
        "roles": [role for role in sorted(KEY_ROLES) if role in roles],
        "projects": None if projects is None else sorted(set(map(check_project, projects))),
        "user": None if user is None else user_id(user),
        "created_at": _now(),
    }

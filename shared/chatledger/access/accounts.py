"""Accounts: people who log in with a password, and the projects that they own."""

import asyncio
import re
from contextlib import suppress
from datetime import UTC, datetime

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from chatledger.access.grant import Forbidden, Grant, Unauthorized
from chatledger.access.vault_cache import VaultCache
from chatledger.api.internals import parts_of
from chatledger.api.ledger import Ledger
from chatledger.custody.restore_list import (
    AccountRemoved,
    PasswordChanged,
    ProjectReleased,
    password_stamp,
    revoking,
)
from chatledger.domain.ids import check_project, new_id, project_record
from chatledger.domain.values import Json
from chatledger.errors import Conflict, InvalidInput, NotFound

MIN_LENGTH, MAX_LENGTH = 8, 1024
_AT_ONCE = 2
"""Each hash takes 64 MiB, and a core that turns need."""

_NAME = re.compile(r"\w[\w.@+-]{0,63}")

MAX_PROJECTS = 20


class Accounts:
    """The accounts in the vault. Names are compared without regard to case."""

    def __init__(self, ledger: Ledger) -> None:
        self._parts = parts_of(ledger)
        self._vault_cache = VaultCache(self._parts.vault, "account")
        self._hasher = PasswordHasher()
        self._hashing = asyncio.Semaphore(_AT_ONCE)

    async def add(self, name: str, password: str, *, by: str, stranger: bool = False) -> Json:
        """Make an account. A `stranger` has registered, and nobody has vouched for them."""
        if not _NAME.fullmatch(name := name.lower()):
            raise InvalidInput("an account's name has up to 64 letters, digits and . @ + - _")
        account: Json = {
            "id": new_id(),
            "name": name,
            "password": await self._hash(password),
            "projects": [],
            "stranger": stranger,
            "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        if not await self._vault_cache.add(name, account):
            raise Conflict(f"the name {name} is taken")
        await self._parts.record_act(by, "account.created", {"id": account["id"]})
        return account

    async def get(self, name: str, *, fresh: bool = False) -> Json | None:
        """The account with this name."""
        if not _NAME.fullmatch(name := name.lower()):
            return None  # The cache would keep whatever anyone tries to log in as.
        return await (self._vault_cache.fresh if fresh else self._vault_cache.get)(name)

    async def require(self, name: str) -> Json:
        """The account with this name, as the vault has it now."""
        if (account := await self.get(name, fresh=True)) is None:
            raise NotFound(f"there is no account named {name[:80]!r}")
        return account

    async def all(self) -> list[Json]:
        """Every account by name, without its password's hash."""
        shown = ("name", "projects", "stranger", "created_at")
        latest = {account["name"]: account for account in await self._vault_cache.all()}
        return [{field: latest[name][field] for field in shown} for name in sorted(latest)]

    async def check(self, name: str, password: str) -> Json:
        """The account, if this is its password. An unknown name is refused in the same way."""
        account = await self.get(name, fresh=True)
        async with self._hashing:
            # A restore empties a password that had been replaced.
            if account is not None and account["password"]:
                with suppress(VerificationError):
                    await asyncio.to_thread(self._hasher.verify, account["password"], password)
                    return account
            else:  # It takes as long, so that timing does not tell who has an account.
                await asyncio.to_thread(self._hasher.hash, password)
        raise Unauthorized("the name or the password is wrong")

    async def set_password(self, name: str, password: str, *, by: str) -> Json:
        """Change a password, which ends every session of the account."""
        account = await self.require(name)
        new = {"password": await self._hash(password)}
        replaced = PasswordChanged(password_stamp(account))
        async with revoking(self._parts, replaced):
            await self._vault_cache.change(account["name"], lambda old: old | new)
            await self._record_change(account, by)
        return account | new

    async def admit(self, name: str, *, by: str) -> None:
        """Vouch for someone who registered, as if the operator had added them."""
        account = await self.require(name)
        await self._vault_cache.change(account["name"], lambda old: old | {"stranger": False})
        await self._record_change(account, by, admitted=True)

    async def remove(self, account: Json, *, by: str) -> None:
        """Shred its name and its password's hash."""
        async with revoking(self._parts, AccountRemoved(account["id"])):
            await self._vault_cache.remove(account["name"])
            await self._record_change(account, by, removed=True)

    async def set_owns(self, name: str, project: str, *, owns: bool) -> None:
        """Put a project into an account's scope, or take it out."""

        def edit(account: Json) -> Json:
            others = [each for each in account["projects"] if each != project]
            return account | {"projects": [*others, project] if owns else others}

        await self._vault_cache.change(name, edit)

    async def _hash(self, password: str) -> str:
        if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
            raise InvalidInput(f"a password has from {MIN_LENGTH} to {MAX_LENGTH} characters")
        async with self._hashing:
            return await asyncio.to_thread(self._hasher.hash, password)

    async def _record_change(self, account: Json, by: str, **details: bool) -> None:
        await self._parts.record_act(by, "account.changed", {"id": account["id"], **details})


def account_grant(account: Json) -> Grant:
    """What an account may do."""
    name, projects = account["name"], frozenset(account["projects"])
    return Grant("account", name, name, frozenset({"admin"}), projects, account=name)


class Ownership:
    """Who owns each project: an account, the operator, or as yet nobody.

    Each project has one vault item, so of two claims that race, only one succeeds.
    """

    def __init__(self, ledger: Ledger, accounts: Accounts) -> None:
        self._ledger = ledger
        self._parts = parts_of(ledger)
        self._accounts = accounts
        self._vault_cache = VaultCache(self._parts.vault, "owner")

    async def claim(self, name: str, project: str) -> None:
        """Give an account a project that nobody has used in any way."""
        account = await self._accounts.get(name, fresh=True)
        if account is None or len(account["projects"]) >= MAX_PROJECTS:
            raise Forbidden(f"an account may own {MAX_PROJECTS} projects at most")
        if await self._is_unused(project):
            await self._vault_cache.add(project, {"account": name, "stranger": account["stranger"]})
        if (await self._vault_cache.fresh(project) or {}).get("account") != name:
            raise Forbidden("that project's name is not available: choose another")
        await self._accounts.set_owns(name, project, owns=True)

    async def reserve(self, project: str) -> None:
        """A credential names this project, so from now on no account can claim it."""
        if await self._vault_cache.get(check_project(project)) is None:
            await self._vault_cache.add(project, {})

    async def release(self, project: str, *, by: str) -> None:
        """Take a project from its account, and from that account's keys, for the operator."""
        if (name := (await self._vault_cache.fresh(project) or {}).get("account")) is None:
            raise NotFound(f"no account owns a project named {project[:80]!r}")
        async with revoking(self._parts, ProjectReleased(project)):
            await self._accounts.set_owns(name, project, owns=False)
            await self._vault_cache.change(project, lambda _: {})
            await self._parts.record_act(by, "account.changed", {"released": project})

    async def is_owned(self, project: str) -> bool:
        """Whether it is an account's, and so may use no provider that it was not given."""
        return "account" in (await self._vault_cache.get(project) or {})

    async def require_no_stranger(self, grant: Grant, project: str) -> None:
        """A stranger who guessed a name early must not be sent the operator's conversations."""
        if grant.account is None and (await self._vault_cache.get(project) or {}).get("stranger"):
            raise Forbidden(
                f"a registered account owns {project}, and would read what you write there: use "
                f"another name, or take it with `chatledger accounts release {project}`"
            )

    async def _is_unused(self, project: str) -> bool:
        if project == "default":
            return False
        if (await self._parts.loader.current(project_record(project))).state.version:
            return False  # It was configured once, even if it has been deleted since.
        return not (await self._ledger.conversations(project=project, removed=None, limit=1)).items

"""Finds what a key, token or cookie allows, and issues tokens and cookies."""

import hmac
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypedDict

from chatledger.access.accounts import Accounts, Ownership, account_grant
from chatledger.access.grant import ADMIN, Grant
from chatledger.access.keys import Keys, digest
from chatledger.access.sessions import JwtSigner, Sessions
from chatledger.access.vault_cache import VaultCache
from chatledger.access.visitors import VISITOR_PREFIX
from chatledger.api.internals import parts_of
from chatledger.api.ledger import Ledger
from chatledger.custody.erasure import USER_STAMPS
from chatledger.custody.receipts import ErasureReceipt
from chatledger.custody.restore_list import password_stamp
from chatledger.domain.ids import USER, check_name
from chatledger.domain.values import Json, Timestamp
from chatledger.embedded.data_dir import admin_key
from chatledger.errors import InvalidInput, NotFound

TOKEN_SECONDS = 3600
MAX_TOKEN_SECONDS = 86_400


class Token(TypedDict):
    """A browser token."""

    token: str
    expires_at: Timestamp


class Authenticator:
    """Checks credentials. Keep one for as long as the ledger is open: it holds the caches."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.accounts = Accounts(ledger)
        self.ownership = Ownership(ledger, self.accounts)
        self.keys = Keys(ledger, self.accounts, self.ownership)
        vault = parts_of(ledger).vault
        self.sessions = Sessions(vault)
        self.signer = JwtSigner(vault)
        self._user_stamps = VaultCache(vault, USER_STAMPS)
        self._admin_digest = digest(admin_key(ledger.settings))

    async def authenticate_key(self, key: str) -> Grant | None:
        """The admin key, or one that was made."""
        if hmac.compare_digest(digest(key), self._admin_digest):
            return ADMIN
        return await self.keys.verify(key)

    async def authenticate_token(self, token: str) -> Grant | None:
        """A browser token, which ends early with its user, or the key or session that made it."""
        if (claims := await self.signer.read("token", token)) is None:
            return None
        user, projects, account = claims["sub"], frozenset({claims["project"]}), None
        stamp, stamps = claims.get("user_stamp"), self._user_stamps
        # It may have been issued a moment ago, on another gateway.
        if stamp != await stamps.get(user) and stamp != await stamps.fresh(user):
            return None
        if holder := claims["holder"]:
            maker = await self._current_grant(holder, claims["session"])
            if maker is None or not _vouches_for(maker, user, projects):
                return None
            account = maker.account
        elif user.startswith(VISITOR_PREFIX):
            project = await parts_of(self._ledger).projects.get(claims["project"])
            if not project.anonymous:
                return None
        token_id = f"{user}:{claims['project']}"
        return Grant("token", token_id, USER, frozenset({USER}), projects, user, account)

    async def authenticate_session(self, cookie: str) -> Grant | None:
        """What a session's cookie allows, while that session lasts."""
        claims = await self.signer.read("session", cookie)
        return await self._current_grant(claims["holder"], claims["session"]) if claims else None

    async def log_in(self, who: Grant | Json) -> str:
        """Begin a session for a key or an account that has proved itself. Returns its cookie."""
        if isinstance(who, Grant):
            holder, stamp = who.holder, self._key_stamp(who)
        else:
            holder, stamp = account_grant(who).holder, password_stamp(who)
        session, expires = await self.sessions.begin(holder, stamp)
        return await self.signer.sign("session", {"holder": holder, "session": session}, expires)

    async def issue_token(
        self, user: str, project: str, ttl: int = TOKEN_SECONDS, *, by: Grant | None
    ) -> Token:
        """A browser token for one user in one project."""
        check_name(user, "user")
        if not 1 <= ttl <= MAX_TOKEN_SECONDS:
            raise InvalidInput(f"ttl is from 1 to {MAX_TOKEN_SECONDS:,} seconds")
        await self.ownership.reserve(project)
        expires = round(time.time()) + ttl
        maker = {"holder": by.holder if by else None, "session": by.session if by else None}
        whose = {"sub": user, "project": project, "user_stamp": await self._user_stamps.fresh(user)}
        token = await self.signer.sign("token", whose | maker, expires)
        return {"token": token, "expires_at": datetime.fromtimestamp(expires, UTC).isoformat()}

    async def was_erased(self, user: str) -> bool:
        """Whether this user has ever been erased."""
        return await self._user_stamps.fresh(user) is not None

    async def remove_account(self, name: str, *, by: str) -> ErasureReceipt:
        """Erase an account and its own chats, so that nothing passes to the name's next holder.

        The account goes last, so that this can be repeated if it is interrupted.
        """
        grant = account_grant(account := await self.accounts.require(name))
        try:
            receipt = await self._ledger.acting_as(by).erase(user=grant.own_user)
        except NotFound:
            receipt = ErasureReceipt(datetime.now(UTC), by, False, [])
        await self.keys.revoke_made_by(grant.name, by=by)
        for project in account["projects"]:
            await self.ownership.release(project, by=by)
        await self.sessions.end_all(grant.holder)
        await self.accounts.remove(account, by=by)
        return receipt

    async def _current_grant(self, holder: str, session: str | None) -> Grant | None:
        """What a key or an account allows now, provided that its session, if any, goes on."""
        kind, _, name = holder.partition("-")
        if kind == "account" and (account := await self.accounts.get(name)):
            grant, stamp = account_grant(account), password_stamp(account)
        elif kind == "key" and (key := ADMIN if name == ADMIN.id else await self.keys.grant(name)):
            grant, stamp = key, self._key_stamp(key)
        else:
            return None
        if session is None:
            return grant
        goes_on = await self.sessions.stamp(holder, session) == stamp
        return replace(grant, session=session) if goes_on else None

    def _key_stamp(self, key: Grant) -> str:
        return self._admin_digest if key.id == ADMIN.id else key.id


def _vouches_for(maker: Grant, user: str, projects: frozenset[str]) -> bool:
    """Outside its own projects, an account speaks only for itself."""
    return maker.covers(projects) or (maker.kind == "account" and user == maker.own_user)

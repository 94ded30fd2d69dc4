"""Logging in: sessions, the signing of cookies and tokens, and one-time login codes."""

import secrets
import time
from typing import Literal

import jwt

from chatledger.access.keys import digest
from chatledger.access.vault_cache import VaultCache
from chatledger.domain.values import Json
from chatledger.log.vault import Vault

SESSION_SECONDS = 14 * 86_400
_MOST_SESSIONS = 50

JwtPurpose = Literal["token", "session", "visitor"]

_ALGORITHM = "HS256"
_CURRENT = "logins"
_EXPOSED = "signing"
"""The secret of release 0.1.0, which its backups hold. Only visitors' cookies are read with it."""

CODE_SECONDS = 600
_CODES = "code"


class Sessions:
    """Logins, listed in the vault so that ending one ends it on every gateway.

    One item for each key or account holds its newest sessions, so none is left to sweep.
    """

    def __init__(self, vault: Vault) -> None:
        self._vault_cache = VaultCache(vault, "sessions")

    async def begin(self, holder: str, stamp: str) -> tuple[str, int]:
        """A new session's id and its end. `stamp` stands for the secret that was shown."""
        session, expires = secrets.token_hex(16), int(time.time()) + SESSION_SECONDS

        def with_it(sessions: Json) -> Json:
            return dict([*sessions.items(), (session, stamp)][-_MOST_SESSIONS:])

        await self._vault_cache.change(holder, with_it)
        return session, expires

    async def stamp(self, holder: str, session: str) -> str | None:
        """The stamp that a session began with, or None if it has ended."""
        sessions = await self._vault_cache.get(holder) or {}
        if session not in sessions:  # It may have begun a moment ago, on another gateway.
            sessions = await self._vault_cache.fresh(holder) or {}
        return sessions.get(session)

    async def end(self, holder: str, session: str) -> None:
        """Log out."""
        await self._vault_cache.change(holder, lambda old: {s: old[s] for s in old if s != session})

    async def end_all(self, holder: str) -> None:
        """Log out everywhere."""
        await self._vault_cache.remove(holder)


class JwtSigner:
    """Signs claims that expire. What is signed for one purpose is worthless for another.

    The secret is in the vault, so every gateway accepts them. No backup holds it, so a restored
    ledger makes another, and every login and token ends.
    """

    def __init__(self, vault: Vault) -> None:
        self._secrets = VaultCache(vault, "secret")

    async def sign(self, purpose: JwtPurpose, claims: Json, expires: int) -> str:
        """A JWT that holds until `expires`, in Unix time."""
        claims = claims | {"aud": purpose, "exp": expires}
        return jwt.encode(claims, await self._secret(), _ALGORITHM)

    async def read(
        self, purpose: JwtPurpose, text: str, *, first_release: bool = False
    ) -> Json | None:
        """The claims, or None if they are not ours, or the `first_release`'s, or have expired."""
        if text.count(".") != 2 or not text.isascii():
            return None
        if not first_release:
            secret = await self._secret()
        elif item := await self._secrets.get(_EXPOSED):
            secret = item["secret"]
        else:
            return None
        try:
            return jwt.decode(text, secret, [_ALGORITHM], audience=purpose)
        except jwt.InvalidTokenError:
            return None

    async def _secret(self) -> str:
        while (item := await self._secrets.get(_CURRENT)) is None:
            await self._secrets.add(_CURRENT, {"secret": secrets.token_hex(32)})
        return str(item["secret"])


async def issue_code(vault: Vault) -> str:
    """A new login code. Those that have expired unused are cleared away."""
    for old in [item.value async for item in vault.items(_CODES)]:
        if old["expires"] < time.time():
            await vault.delete(_CODES, old["hash"])
    code = secrets.token_urlsafe(24)
    hashed = digest(code)
    await vault.put(_CODES, hashed, {"hash": hashed, "expires": time.time() + CODE_SECONDS})
    return code


async def redeem_code(vault: Vault, code: str) -> bool:
    """Use a code up. Of any number of callers, on any gateways, one at most gets True."""
    item = await vault.get(_CODES, hashed := digest(code))
    if item is None or item.value["expires"] < time.time():
        return False
    return await vault.put(_CODES, hashed, item.value | {"expires": 0}, item.revision)

"""Keeping the rules of standing redactions, which every write is checked against.

The vault has each scope's rules, encrypted under a key that is derived from the signing key. So
nobody with only NATS or a backup can try guesses against them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from chatledger.domain.holds import HoldTarget, targets_covering
from chatledger.domain.ids import ADMIN_EVENTS, PROJECTS, ConversationId
from chatledger.domain.rules import Rule
from chatledger.domain.values import encode
from chatledger.errors import Misconfigured
from chatledger.log.encryption import Cipher
from chatledger.log.signers import own_key
from chatledger.log.signing import Signer
from chatledger.log.vault import Vault
from chatledger.settings import Settings

RULES, REPEATS = "rule", "repeat"
"""The kinds of the vault's items."""
_KEYS_FILE = "redaction.keys"


class SealedRules(msgspec.Struct, frozen=True, tag="rule.made"):
    """One redaction's rules for one scope."""

    id: str
    scope: HoldTarget
    sealed: bytes


class Repeat(msgspec.Struct, frozen=True):
    """A note that a conversation may hold redacted text again, by the time it has `version`."""

    project: str
    key: str
    version: int
    time: datetime

    @property
    def name(self) -> str:
        """Its name in the vault."""
        return f"{self.key} {self.version}"


class Covering(NamedTuple):
    """The rules for a conversation. It `is_locked` if this process lacks the key to some more."""

    rules: Sequence[Rule] = ()
    is_locked: bool = False


class RuleKeys:
    """The keys that may open rules. The signing key's own comes first, and seals new ones.

    The data dir keeps each key that it has used, so that rules outlive a change of signing key.
    A restore also looks in the `folders` of its lists, which are often the old data dir.
    """

    def __init__(self, settings: Settings, *folders: Path) -> None:
        self._file = settings.data_dir.expanduser() / _KEYS_FILE
        signers = [own_key(settings)]
        if previous := settings.previous_signing_key:
            name = "CHATLEDGER_PREVIOUS_SIGNING_KEY"
            signers.append(Signer.from_secret(previous.get_secret_value(), name))
        self._kept = _keys_in(self._file)
        found = [*self._kept, *(key for each in folders for key in _keys_in(each / _KEYS_FILE))]
        secrets = [*(each.rule_key for each in signers if each), *map(bytes.fromhex, found)]
        self._ciphers = [*map(Cipher, secrets)]

    def seal(self, name: str, scope: HoldTarget, rules: Sequence[Rule]) -> SealedRules:
        """Encrypt rules, so that they cannot be moved to another scope either."""
        sealed = self._keep(self._ciphers[0]).seal(encode(rules), encode(scope).decode())
        return SealedRules(name, scope, sealed)

    def open(self, item: SealedRules) -> tuple[Rule, ...] | None:
        """The rules, or None if no key opens them."""
        for cipher in self._ciphers:
            if plain := cipher.open(item.sealed, encode(item.scope).decode()):
                self._keep(cipher)
                return msgspec.json.decode(plain, type=tuple[Rule, ...])
        return None

    def resealed(self, copies: Iterable[SealedRules], *, forget: bool) -> list[SealedRules]:
        """Each redaction's rules under the current key. It refuses to lose any unless told to."""
        opened = [(each, self.open(each)) for each in copies]
        kept = {each.id: self.seal(each.id, each.scope, rules) for each, rules in opened if rules}
        if not forget and (lost := {each.id for each, _ in opened} - kept.keys()):
            raise Misconfigured(
                f"standing redactions ({len(lost):,}) were made under another signing key, so "
                "their text could be recorded again: give that key as "
                "CHATLEDGER_PREVIOUS_SIGNING_KEY, or let them go with --forget-redactions"
            )
        return [*kept.values()]

    def _keep(self, cipher: Cipher) -> Cipher:
        if (secret := cipher.secret.hex()) not in self._kept:
            self._kept.append(secret)
            with suppress(OSError):  # A container may have no data dir.
                self._file.touch(0o600)
                with self._file.open("a") as file:
                    file.write(f"{secret}\n")
        return cipher


class StandingRules:
    """Every rule of the ledger, read once and again after each change."""

    is_held: Callable[[HoldTarget], Awaitable[bool]]
    on_repeat: Callable[[Repeat], object]
    """Custody sets these two: whether a hold suspends the rules, and who redacts a repeat."""

    def __init__(self, vault: Vault, settings: Settings) -> None:
        self._vault = vault
        self._settings = settings
        self._read: list[dict[HoldTarget, Covering]] = []

    def keys(self) -> RuleKeys:
        """The keys that this process has now."""
        return RuleKeys(self._settings)

    def forget(self) -> None:
        """Read the rules again when they are next needed. A reading under way is dropped too."""
        self._read = []

    async def by_scope(self) -> dict[HoldTarget, Covering]:
        """The rules of each scope that has any."""
        if not (read := self._read):
            found, items = defaultdict[HoldTarget, Covering](Covering), await self.stored()
            keys = self.keys() if items else None
            for item in items:
                rules, known = keys and keys.open(item), found[item.scope]
                found[item.scope] = Covering((*known.rules, *(rules or ())), known[1] or not rules)
            read.append(dict(found))
        return read[0]

    async def covering(self, conversation: ConversationId) -> Covering:
        """The rules of a conversation, its user and its project."""
        scopes = await self.by_scope()
        if not scopes or conversation.project in (PROJECTS, ADMIN_EVENTS):
            return Covering()
        found = [scopes[s] for s in targets_covering(HoldTarget.of(conversation)) if s in scopes]
        rules = sorted((rule for each in found for rule in each.rules), key=lambda rule: rule.salt)
        return Covering(rules, any(each.is_locked for each in found))

    async def stored(self) -> list[SealedRules]:
        """The vault's items."""
        return [msgspec.convert(item.value, SealedRules) async for item in self._vault.items(RULES)]

    async def put(self, items: Iterable[SealedRules]) -> None:
        """Store rules, or replace them, and tell every process."""
        for item in items:
            value, is_stored = msgspec.to_builtins(item), False
            while not is_stored:
                _, revision = await self._vault.get(RULES, item.id) or (None, 0)
                is_stored = await self._vault.put(RULES, item.id, value, revision)
        await self._vault.announce(RULES)
        self.forget()

    async def delete(self, names: Iterable[str]) -> None:
        """Shred rules."""
        for name in names:
            await self._vault.delete(RULES, name)
            self.forget()

    async def note_repeat(self, conversation: ConversationId, version: int) -> Repeat:
        """Note, before a commit, that it will leave text for a later redaction to remove."""
        repeat = Repeat(conversation.project, conversation.key, version, datetime.now(UTC))
        await self._vault.put(REPEATS, repeat.name, msgspec.to_builtins(repeat))
        return repeat


def _keys_in(file: Path) -> list[str]:
    return re.findall("[0-9a-f]{64}", file.read_text()) if os.access(file, os.R_OK) else []

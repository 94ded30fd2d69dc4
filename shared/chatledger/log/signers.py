"""This process's signing key, and the roster of public keys whose signatures the ledger accepts.

The roster is in the vault, and no private key is. It is closed if all processes share a key: that
key signs it, so nobody else can add to it. It is open if each machine has its own key, since a new
machine must be able to join. Each data dir pins a copy, which a change to the vault cannot reach.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from chatledger.domain.values import encode
from chatledger.errors import InvalidInput, Misconfigured, Unavailable
from chatledger.log.address import VAULT_STREAM, partition_address
from chatledger.log.commit import Record
from chatledger.log.connection import Connection
from chatledger.log.signing import SignedKind, Signer, signer_of
from chatledger.log.streams import LogLayout, last_sequence
from chatledger.log.vault import Vault
from chatledger.settings import Settings
from chatledger.support.files import atomic_write, make_data_dir, read_or_create_secret

ROSTER = ("signers", "signers")
EXPOSED_KEY = ("signing", "seal")
"""Where release 0.1.0 kept its private key, and so gave it to every backup."""

_KEY_FILE = "signing.key"
_PIN_FILE = "signers.json"


class Roster(msgspec.Struct, frozen=True):
    """Whose signatures count, and what was written before the ledger signed its erasures."""

    epoch: str
    unsigned_through: dict[str, int]
    """For each stream, the last sequence that needs no signature. NATS gives out none below it."""
    keys: list[str] = []
    retired: dict[str, dict[str, int]] = {}
    """Keys that count only up to these sequences: the exposed one, and any that was replaced."""
    signer: str | None = None
    """The shared key that has closed the roster. An open one has none."""
    signature: str | None = None

    def is_closed_by(self, key: Signer | None) -> bool:
        """Whether this key signed it."""
        return key is not None and signer_of("signers", msgspec.to_builtins(self)) == key.public_key

    def has_retired(self, key: Signer | None) -> bool:
        """Whether this key may sign no more, though its file may still be in the data dir."""
        return key is not None and key.public_key in self.barred

    @property
    def barred(self) -> set[str]:
        """The keys that may sign no more."""
        return self.retired.keys() - self.keys

    def admits(self, signer: str | None, stream: str, seq: int) -> bool:
        """Whether this signer, or none, is valid for the message with this sequence."""
        through = self.unsigned_through if signer is None else self.retired.get(signer, {})
        return signer in self.keys or seq <= through.get(stream, 0)


class Signers:
    """Signs for this process, and judges signatures. `load` it first, and after each reconnect."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        self._vault = Vault(connection)
        self._settings = settings
        self._data_dir = settings.data_dir.expanduser()
        self._is_embedded = settings.nats_url is None
        is_given = bool(settings.signing_key or settings.signing_key_file)
        self._is_shared = self._is_embedded or is_given
        self._key: Signer | None = None
        self.roster = Roster("", {})

    async def load(self, layout: LogLayout) -> None:
        """Read the roster. Create it if there is none, and close it if the key is shared."""
        key = self._own_key() if self._is_shared else self._existing_key()
        while True:
            stored, revision = await self._stored()
            is_same_log = self.roster.epoch == layout.epoch
            pinned = self.roster if is_same_log else self._pinned(layout.epoch)
            roster = _reconcile(pinned, stored, key) or await self._first_roster(layout)
            may_close = self._is_embedded or (self._is_shared and roster.signer is None)
            if may_close and not roster.is_closed_by(key) and not roster.has_retired(key):
                roster = self._with_own_key(roster)
            elif roster == stored or (stored is not None and stored.signer is not None):
                break
            try:
                if await self._store(roster, revision):
                    break
            except Unavailable:  # A full log must still open. The next start stores the roster.
                self._pin(roster)
                return
        self._pin(roster)
        with suppress(Unavailable):
            await self._vault.delete(*EXPOSED_KEY)

    async def signer(self) -> Signer:
        """This process's key, once the other processes are sure to accept it."""
        while True:
            key, (stored, revision) = self._existing_key(), await self._stored()
            self._pin(roster := _reconcile(self.roster, stored, key) or self.roster)
            is_listed = key is not None and key.public_key in roster.keys
            if key and is_listed and (roster.signer is not None or roster == stored):
                return key
            if roster.signer is not None:
                raise Misconfigured(
                    "this process lacks the key that signs the ledger's erasures and seals: "
                    "give it the services' CHATLEDGER_SIGNING_KEY. To replace that key, run "
                    "`chatledger rotate-key --signing`"
                )
            await self._store(self._with_own_key(roster), revision)

    async def retire_others(self, layout: LogLayout) -> str:
        """From now on accept only this process's key. Returns its public half."""
        if not self._is_shared or self._key is None:
            raise Misconfigured("set CHATLEDGER_SIGNING_KEY to the new key first")
        roster, ends = await self.refresh(), await self._ends(layout)
        others = dict.fromkeys(set(roster.keys) - {self._key.public_key}, ends)
        await self._replace(replace(roster, keys=[], retired=roster.retired | others))
        return self._key.public_key

    async def restart(self, layout: LogLayout) -> None:
        """Make the roster anew after a restore, which has checked and renumbered every message."""
        first, (stored, _) = await self._first_roster(layout), await self._stored()
        ends, pinned = first.unsigned_through, _read_pin(self._settings)
        if stored is not None:  # A backup that has a roster has no unsigned orders.
            retired = dict.fromkeys(stored.retired, ends)
            first = Roster(layout.epoch, ends | {VAULT_STREAM: 0}, stored.keys, retired)
        if pinned is not None:  # The backup may be from before a key was retired.
            retired = first.retired | dict.fromkeys(pinned.barred & {*first.keys}, ends)
            first = replace(first, keys=sorted({*first.keys} - pinned.barred), retired=retired)
        await self._replace(first)
        await self._vault.delete(*EXPOSED_KEY)

    async def refresh(self) -> Roster:
        """The roster, with the keys of machines that have joined since it was last read."""
        stored, _ = await self._stored()
        self._pin(_reconcile(self.roster, stored, self._key) or self.roster)
        return self.roster

    async def admits(self, signer: str | None, stream: str, seq: int) -> bool:
        """Whether this signer, or none, is valid for this message. A miss rereads the roster."""
        known = self.roster.admits(signer, stream, seq)
        return known or (await self.refresh()).admits(signer, stream, seq)

    async def vouched_for(self, trusted: set[str]) -> set[str]:
        """The `trusted` keys, this process's own, and those of a roster that one of them closed."""
        roster = await self.refresh()
        known = trusted | ({self._key.public_key} if self._key else set())
        is_closed = signer_of("signers", msgspec.to_builtins(roster)) in known
        return known | {*roster.keys, *roster.retired} if is_closed else known

    def is_unproven(self, signer: str | None) -> bool:
        """Whether nothing but NATS says that this key is one of the ledger's."""
        own = self._key.public_key if self._key else None
        return self.roster.signer is None and signer not in (None, own)

    async def check(self, record: Record, kind: SignedKind, signer: str | None, seq: int) -> None:
        """Raise `Damaged` unless the ledger itself wrote this tombstone or redaction's marker."""
        stream = partition_address(int(record.subject.split(".")[1])).stream
        if not await self.admits(signer, stream, seq):
            raise record.damaged(f"is a forged {kind}: no key of the ledger's signed it")

    async def _stored(self) -> tuple[Roster | None, int]:
        if (item := await self._vault.get(*ROSTER)) is None:
            return None, 0
        try:
            return msgspec.convert(item.value, Roster), item.revision
        except msgspec.ValidationError:
            return None, item.revision

    async def _store(self, roster: Roster, revision: int) -> bool:
        """False if another process has changed the roster since `revision`."""
        return bool(await self._vault.put(*ROSTER, msgspec.to_builtins(roster), revision))

    async def _ends(self, layout: LogLayout) -> dict[str, int]:
        streams = [partition_address(number).stream for number in range(layout.partitions)]
        ends = {name: await last_sequence(self._connection, name) for name in streams}
        return ends | {VAULT_STREAM: await last_sequence(self._connection, VAULT_STREAM)}

    async def _first_roster(self, layout: LogLayout) -> Roster:
        ends, exposed = await self._ends(layout), await self._vault.get(*EXPOSED_KEY)
        keys = [Signer(bytes.fromhex(exposed.value["secret"])).public_key] if exposed else []
        return Roster(layout.epoch, ends, retired=dict.fromkeys(keys, ends))

    async def _replace(self, roster: Roster) -> None:
        roster = self._with_own_key(roster)
        while not await self._store(roster, (await self._stored())[1]):
            pass
        self._pin(roster)

    def _with_own_key(self, roster: Roster) -> Roster:
        key = self._own_key()
        keys = sorted({*roster.keys, key.public_key})
        roster = replace(roster, keys=keys, signer=None, signature=None)
        return key.sign_fields("signers", roster) if self._is_shared else roster

    def _own_key(self) -> Signer:
        """The configured key, or else the one in the key file, which is generated once."""
        self._key = self._key or _read_key(self._settings)
        return self._key

    def _existing_key(self) -> Signer | None:
        """A machine that only reads and chats needs no key, nor a data dir to keep one in."""
        return self._own_key() if _has_key(self._settings) else self._key

    def _pinned(self, epoch: str) -> Roster | None:
        roster = _read_pin(self._settings)
        return roster if roster and roster.epoch == epoch else None

    def _pin(self, roster: Roster) -> None:
        """Use this roster, and keep a copy if this machine has a data dir that it can write."""
        if roster == self.roster:
            return
        self.roster = roster
        has_data_dir = self._settings.database_url is None or self._data_dir.is_dir()
        if has_data_dir and roster != self._pinned(roster.epoch):
            with (
                suppress(OSError, InvalidInput, Misconfigured),
                atomic_write(make_data_dir(self._data_dir) / _PIN_FILE) as file,
            ):
                file.write(encode(roster))


def require_key_not_retired(settings: Settings, backed_up: bytes | None) -> None:
    """Refuse to restore with a key that the backup's roster, or this machine's, has retired."""
    rosters = _decoded(backed_up or b""), _read_pin(settings)
    key = _read_key(settings) if _has_key(settings) else None
    if any(roster and roster.has_retired(key) for roster in rosters):
        where = "CHATLEDGER_SIGNING_KEY" if settings.signing_key else _key_file(settings)
        raise Misconfigured(
            f"the signing key in {where} has been retired: "
            "set CHATLEDGER_SIGNING_KEY to the key that replaced it, or to a new one"
        )


def _decoded(roster: bytes) -> Roster | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(roster, type=Roster)
    return None


def _read_pin(settings: Settings) -> Roster | None:
    with suppress(OSError):
        return _decoded((settings.data_dir.expanduser() / _PIN_FILE).read_bytes())
    return None


def _reconcile(pinned: Roster | None, stored: Roster | None, key: Signer | None) -> Roster | None:
    """The roster to trust, given this machine's copy and the vault's."""
    if pinned is None or stored is None:
        return pinned or stored
    if pinned.is_closed_by(key):
        return pinned
    if stored.is_closed_by(key):
        return stored
    if pinned.signer is not None and stored.signer is None:  # A closed roster never reopens.
        return pinned
    if stored.signer is None:  # Only keys can be added to an open one.
        joined = set(stored.keys) - pinned.retired.keys()
        return replace(pinned, keys=sorted({*pinned.keys, *joined}))
    return replace(stored, unsigned_through=pinned.unsigned_through)


def _key_file(settings: Settings) -> Path:
    return (settings.signing_key_file or settings.data_dir / _KEY_FILE).expanduser()


def _has_key(settings: Settings) -> bool:
    return bool(settings.signing_key) or os.access(_key_file(settings), os.R_OK)


def _read_key(settings: Settings) -> Signer:
    if settings.signing_key is not None:
        return Signer.from_secret(settings.signing_key.get_secret_value(), "CHATLEDGER_SIGNING_KEY")
    if settings.signing_key_file is None:
        make_data_dir(settings.data_dir)
    path = _key_file(settings)
    try:
        return Signer.from_secret(read_or_create_secret(path, 32), str(path))
    except OSError as error:
        raise Misconfigured(
            f"cannot keep the signing key in {path} ({error.strerror}): set CHATLEDGER_SIGNING_KEY"
        ) from None

"""This process's signing key, and the roster of public keys whose signatures the ledger accepts.

The roster is in the vault, and no private key is. The ledger's key signs it, so nobody else can
add to it. Each data dir pins a copy, which a change to the vault cannot reach.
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

KEY_FILE = "signing.key"
_PIN_FILE = "signers.json"
_NO_KEY = (
    "with your own NATS, every service and every command that signs needs the same signing key. "
    "Give this process the ledger's, or if it has none yet, make one and keep it: "
    "export CHATLEDGER_SIGNING_KEY=$(openssl rand -hex 32)"
)


class Roster(msgspec.Struct, frozen=True):
    """Whose signatures count, and what was written before the ledger signed its erasures."""

    epoch: str
    unsigned_through: dict[str, int]
    """For each stream, the last sequence that needs no signature. NATS gives out none below it."""
    keys: list[str] = []
    retired: dict[str, dict[str, int]] = {}
    """Keys that count only up to these sequences: the exposed one, and any that was replaced."""
    signer: str | None = None
    """The key that has closed the roster. None until a process with the ledger's key starts."""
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
        self._key = own_key(settings)
        self.roster = Roster("", {})

    async def load(self, layout: LogLayout) -> None:
        """Read the roster. Create it if there is none, and close it if no key has yet."""
        key, is_shared = self._key, _is_key_shared(self._settings)
        while True:
            stored, revision = await self._stored()
            is_same_log = self.roster.epoch == layout.epoch
            pinned = self.roster if is_same_log else self._pinned(layout.epoch)
            roster = _reconcile(pinned, stored, key) or await self._first_roster(layout)
            may_close = self._is_embedded or (is_shared and roster.signer is None)
            if may_close and not roster.is_closed_by(key) and not roster.has_retired(key):
                roster = self._closed(
                    roster if roster.signer else await self._retired(roster, layout)
                )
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

    def require_key(self) -> Signer:
        """This process's key. One that only lies in its data dir must be on a closed roster."""
        key = self._key
        is_accepted = key and self.roster.signer and key.public_key in self.roster.keys
        if key is None or not (is_accepted or _is_key_shared(self._settings)):
            raise Misconfigured(_NO_KEY)
        return key

    async def signer(self) -> Signer:
        """This process's key, if the other processes accept it."""
        roster, key = await self.refresh(), self.require_key()
        if key.public_key not in roster.keys:
            raise Misconfigured(
                "this process lacks the key that signs the ledger's erasures and seals: "
                "give it the services' CHATLEDGER_SIGNING_KEY. To replace that key, run "
                "`chatledger rotate-key --signing`"
            )
        return key

    async def retire_others(self, layout: LogLayout) -> str:
        """From now on accept only this process's key. Returns its public half."""
        key = self.require_key()
        await self._replace(await self._retired(await self.refresh(), layout))
        return key.public_key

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
        await self._replace(
            first if stored and stored.signer else await self._retired(first, layout)
        )
        await self._vault.delete(*EXPOSED_KEY)

    async def refresh(self) -> Roster:
        """The roster, with any key that has taken over since it was last read."""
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
        roster = self._closed(roster)
        while not await self._store(roster, (await self._stored())[1]):
            pass
        self._pin(roster)

    async def _retired(self, roster: Roster, layout: LogLayout) -> Roster:
        """The roster, on which the other keys count only for what they have signed so far."""
        others = set(roster.keys) - {self._key and self._key.public_key}
        retired = roster.retired | dict.fromkeys(others, await self._ends(layout))
        return replace(roster, keys=[], retired=retired)

    def _closed(self, roster: Roster) -> Roster:
        assert self._key is not None
        keys = sorted({*roster.keys, self._key.public_key})
        return self._key.sign_fields("signers", replace(roster, keys=keys))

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


def own_key(settings: Settings) -> Signer | None:
    """The signing key of a process with these settings, if it has one."""
    return _read_key(settings) if _has_key(settings) else None


def take_key(settings: Settings, backed_up: bytes, file: str | Path | None) -> str | None:
    """Choose the key for a restore: the one in `file`, which is copied, or else the settings'.

    Returns its public half if the `backed_up` roster lacks it. A retired key is refused.
    """
    if not (file or _has_key(settings)):
        raise Misconfigured(_NO_KEY)
    own = "CHATLEDGER_SIGNING_KEY" if settings.signing_key else _key_file(settings)
    try:
        secret = Path(file).read_text("utf-8-sig", "replace") if file else ""
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None
    key = Signer.from_secret(secret, str(file)) if file else _read_key(settings)
    old = _decoded(backed_up)
    if any(roster and roster.has_retired(key) for roster in (old, _read_pin(settings))):
        raise Misconfigured(
            f"the signing key in {file or own} has been retired: "
            "set CHATLEDGER_SIGNING_KEY to the key that replaced it, or to a new one"
        )
    if isinstance(own, Path) and not own.exists():
        make_data_dir(settings.data_dir)
        with atomic_write(own) as copy:
            copy.write(secret.encode())
    if _read_key(settings).public_key != key.public_key:
        raise Misconfigured(f"{own} holds another signing key than {file}: remove one of them")
    return None if old and key.public_key in old.keys else key.public_key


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
    if stored.signer is None:  # In release 0.2.0, each machine added a key of its own.
        joined = set(stored.keys) - pinned.retired.keys()
        return replace(pinned, keys=sorted({*pinned.keys, *joined}))
    return replace(stored, unsigned_through=pinned.unsigned_through)


def _key_file(settings: Settings) -> Path:
    return (settings.signing_key_file or settings.data_dir / KEY_FILE).expanduser()


def _is_key_shared(settings: Settings) -> bool:
    """Whether every process has this key: it is configured, or they all have one data dir."""
    return bool(settings.signing_key or settings.signing_key_file) or settings.nats_url is None


def _has_key(settings: Settings) -> bool:
    """A machine that only reads and chats needs no key, nor a data dir to keep one in."""
    return _is_key_shared(settings) or os.access(_key_file(settings), os.R_OK)


def _read_key(settings: Settings) -> Signer:
    """The configured key, or else the one in the key file, which is generated once."""
    if settings.signing_key:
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

"""The ledger's Ed25519 key, which signs seals and the manifests of bundles."""

from contextlib import suppress
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from chatledger.log.vault import Vault

_ITEM = ("signing", "seal")


class Signer:
    """Keys and signatures are spelled in hex."""

    def __init__(self, secret: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(secret)
        self.public_key = self._key.public_key().public_bytes_raw().hex()

    @classmethod
    async def find(cls, vault: Vault) -> Self | None:
        """The ledger's key, if it has ever signed anything."""
        item = await vault.get(*_ITEM)
        return cls(bytes.fromhex(item.value["secret"])) if item else None

    @classmethod
    async def find_or_make(cls, vault: Vault) -> Self:
        """The ledger's key. Of two that are made at once, the vault keeps one."""
        while (signer := await cls.find(vault)) is None:
            secret = Ed25519PrivateKey.generate().private_bytes_raw()
            await vault.put(*_ITEM, {"secret": secret.hex()})
        return signer

    def sign(self, data: bytes) -> str:
        """The signature of `data`."""
        return self._key.sign(data).hex()


def signature_fault(data: bytes, signature: str, signer: str, trusted: str | None) -> str | None:
    """Why `data` cannot be taken as signed by the `trusted` key, or else by the one it names."""
    if trusted is not None and trusted.strip().lower() != signer:
        return f"was signed by {signer[:64]}, which is not the expected key"
    with suppress(InvalidSignature, ValueError):
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer))
        key.verify(bytes.fromhex(signature), data)
        return None
    return "does not match its signature"

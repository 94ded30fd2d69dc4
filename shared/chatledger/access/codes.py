"""Login codes: a link that logs the operator in once, without showing the admin key."""

import secrets
import time

from chatledger.access.keys import digest
from chatledger.log.vault import Vault

CODE_SECONDS = 600
_KIND = "code"


async def issue_code(vault: Vault) -> str:
    """A new code. Those that have expired unused are cleared away."""
    for old in [item.value async for item in vault.items(_KIND)]:
        if old["expires"] < time.time():
            await vault.delete(_KIND, old["hash"])
    code = secrets.token_urlsafe(24)
    hashed = digest(code)
    await vault.put(_KIND, hashed, {"hash": hashed, "expires": time.time() + CODE_SECONDS})
    return code


async def redeem_code(vault: Vault, code: str) -> bool:
    """Use a code up. Of any number of callers, on any gateways, one at most gets True."""
    item = await vault.get(_KIND, hashed := digest(code))
    if item is None or item.value["expires"] < time.time():
        return False
    return await vault.put(_KIND, hashed, item.value | {"expires": 0}, item.revision)

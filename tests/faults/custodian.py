"""Users who say secrets under /v1, and a custodian who redacts, erases, holds and archives them."""

import asyncio
import random
import string
from contextlib import suppress
from functools import partial
from itertools import count, product

from chatledger.errors import Conflict, LedgerError, Unavailable
from tests.faults.apis import APIS
from tests.faults.client import Over
from tests.faults.evidence import connect
from tests.faults.records import Secret
from tests.faults.script import SECRET_LETTERS, SECRET_PREFIX, breaks
from tests.faults.search import backup_file

PAUSE_SECONDS = 3


async def run_custodian(site, new_client, journal, is_running, seed):
    """Work in rounds: the secrets are said, a backup takes them in, and then each meets its fate.

    A round that has begun is finished, so even the shortest run has every fate.
    """
    dice, numbers = random.Random(f"{seed} custodian"), count()
    fates = (Case.redact_conversation, Case.redact_user, Case.erase, Case.hold)
    while is_running():
        cases = {
            Case(site, new_client(), journal, f"keeper{next(numbers)}", dice, is_archived): fate
            for fate, is_archived in product(fates, (False, True))
        }
        await asyncio.gather(*(case.confide() for case in cases))
        if is_running() or not backup_file(site).exists():
            await _back_up(site, journal, new_client())
        await asyncio.gather(*(case.meet(fate) for case, fate in cases.items()))
        await asyncio.sleep(PAUSE_SECONDS if is_running() else 0)


async def _back_up(site, journal, client):
    said, newer = list(journal.secrets), backup_file(site).with_suffix(".next.zip")

    async def back_up(ledger):
        newer.unlink(missing_ok=True)  # A try may fail after it has written its file.
        await ledger.backup(newer)

    if await _operate(site, journal, client, back_up):
        newer.replace(backup_file(site))
        for secret in said:
            secret.is_backed_up = True


async def _operate(site, journal, client, command):
    """Run an operator's command, again if it is interrupted. False if it never succeeded."""
    while client.has_time:
        try:
            with suppress(Unavailable, Conflict):
                async with connect(site, site.database_url) as ledger:
                    await command(ledger)
                return True
        except LedgerError as error:
            journal.surprises.append(f"an operator's command failed: {error!r}")
            break
        await asyncio.sleep(1)
    return False


class Case:
    """One user with one conversation and one secret, which the model repeats in every answer."""

    def __init__(self, site, client, journal, user, dice, is_archived):
        self._site, self._client, self._journal, self._user = site, client, journal, user
        self._api, self._is_archived, self._history = dice.choice(APIS), is_archived, []
        text = SECRET_PREFIX + "".join(dice.choices(string.ascii_lowercase, k=SECRET_LETTERS))
        self._secret = Secret(f"{user}:default:private", text)

    async def confide(self):
        if await self._say():
            self._journal.secrets.append(self._secret)

    async def meet(self, fate):
        """If the case is archived, that happens both before its fate and after it."""
        if self._secret in self._journal.secrets:
            with suppress(Over):
                await self._archive()
                await fate(self)
                await self._archive()

    async def redact_conversation(self):
        await self._redact("redact")

    async def redact_user(self):
        await self._redact(f"/api/users/{self._user}/redact")

    async def erase(self):
        if await self._client.erase(self._secret.conversation):
            self._secret.fate = "erased"
        await self._say()

    async def hold(self):
        """Hold the conversation or its user, and then try every way to remove the secret."""
        client, secret, user = self._client, self._secret, f"/api/users/{self._user}"
        target = (
            {"conversation": secret.conversation} if self._is_archived else {"user": self._user}
        )
        if not await client.order(secret.conversation, "POST", "/api/holds", target):
            return
        secret.fate = "held"
        for path in ("", user):
            await client.order(secret.conversation, "DELETE", path)
        for path in ("redact", f"{user}/redact"):
            await client.order(secret.conversation, "POST", path, {"text": secret.text})

    async def _redact(self, path):
        """The user goes on, and each request has the secret in its history."""
        secret, order = self._secret, partial(self._client.order, self._secret.conversation)
        # If the answer was lost, a retry finds nothing to redact, and the receipt is issued again.
        if await order("POST", path, {"text": secret.text}) or await order("GET", "receipt"):
            secret.fate = "redacted"
            for _ in range(2):
                if await self._say():
                    self._journal.work["resent secrets"] += 1

    async def _say(self):
        wordings = (f"Note {len(self._history)}.{n}: it is {self._secret.text}" for n in count())
        asking = {"role": "user", "content": next(each for each in wordings if not breaks(each))}
        messages = [*self._history, asking]
        if answer := await self._client.relay(self._api, self._secret.conversation, messages):
            self._history = [*messages, {"role": "assistant", "content": answer}]
        return bool(answer)

    async def _archive(self):
        async def archive(ledger):
            moved = await ledger.archive(self._secret.conversation)
            self._journal.work["archives"] += moved["conversations"]

        if self._is_archived:
            await _operate(self._site, self._journal, self._client, archive)

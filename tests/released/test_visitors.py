"""Visitors keep their chats through an upgrade or a restore, unless a backup could forge them."""

import time

import jwt
import pytest

import chatledger
from chatledger import restore
from chatledger.settings import load_settings
from tests.access.callers import bearer, ok
from tests.gateway.client import gateway_over

OLD_SECRET, OLD_VISITOR = "5" * 64, "~visitor-" + "0" * 24


async def visit(ledger, cookie=None):
    await ledger.projects.put("shop", {"anonymous": True})
    async with gateway_over(ledger) as http:
        del http.headers["Authorization"]
        headers = {"Cookie": f"chatledger_visitor={cookie}"} if cookie else {}
        response = await http.post("/api/projects/shop/visit", headers=headers)
        return ok(response)["user"], response.cookies["chatledger_visitor"]


def old_cookie(user, **claims):
    return jwt.encode({"sub": user, "aud": "visitor", "exp": time.time() + 60} | claims, OLD_SECRET)


@pytest.mark.parametrize(
    ("backed_up", "trusted", "is_kept"),
    [(False, False, True), (True, False, False), (True, True, True)],
)
async def test_a_cookie_of_the_first_release(monkeypatch, backed_up, trusted, is_kept):
    monkeypatch.setenv("CHATLEDGER_TRUST_OLD_BACKUPS", str(trusted))
    async with chatledger.connect(model="echo", partitions=1) as ledger:
        await ledger._parts.vault.put("secret", "signing", {"secret": OLD_SECRET})
        if backed_up:
            await ledger._parts.record_act(ledger.actor, "ledger.backed_up", {"commits": 1})
        await ledger.backup("by-this-release.zip")

        user, renewed = await visit(ledger, old_cookie(OLD_VISITOR))

        assert (user == OLD_VISITOR) == is_kept
        assert (await visit(ledger, renewed))[0] == user
        assert (await visit(ledger, old_cookie("ada")))[0] != "ada"


async def test_a_cookie_outlives_a_restore_and_its_id_alone_opens_nothing():
    async with chatledger.connect(model="echo", partitions=1) as ledger:
        user, cookie = await visit(ledger)
        await ledger.backup("all.zip")
    await restore("all.zip", erasures=[], settings=load_settings(data_dir="new"))

    async with chatledger.connect(data_dir="new") as restored:
        assert (await visit(restored, cookie))[0] == user
        assert (await visit(restored, old_cookie(user, proof=user)))[0] != user


async def test_a_visitors_token_ends_when_the_project_takes_no_more_visitors():
    async with chatledger.connect(model="echo") as ledger, gateway_over(ledger) as http:
        await ledger.projects.put("shop", {"anonymous": True})
        del http.headers["Authorization"]
        visitor = bearer(ok(await http.post("/api/projects/shop/visit"))["token"])
        ok(await http.get("/api/conversations", headers=visitor))
        await ledger.projects.put("shop", {})
        assert (await http.get("/api/conversations", headers=visitor)).status_code == 401

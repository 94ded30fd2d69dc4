"""Looking for the custodian's secrets everywhere, in the ledger and in a restored backup of it."""

import json
from contextlib import suppress
from io import BytesIO

import psycopg
from pydantic import SecretStr

import chatledger
from chatledger.custody.restore_list import FILE_NAME
from chatledger.errors import Held
from chatledger.settings import Settings
from tests.custody.traces import unpacked, with_decoded
from tests.faults.records import Search
from tests.faults.script import SECRET
from tests.faults.site import SIGNING_KEY, VIEWS

RAFT_LOGS = "$SYS"
"""They and PostgreSQL's files are among the places that the manual says no erasure reaches."""


def backup_file(site):
    return site.database.folder / "to-restore.zip"


async def search_live(site, ledger):
    folders = [site.archive, *(each.folder for each in site.servers if each is not site.database)]
    return [
        Search("files", False, _in_files(folders)),
        Search("rows", False, _in_rows(site.database_url)),
        *await _search_output(ledger, False),
    ]


async def search_restored(site, journal):
    """Restore into an embedded ledger, whose files include its views, and try the holds there."""
    if not backup_file(site).exists():
        journal.surprises.append("too little work: the custodian has no backup to restore")
        return []
    folder = site.database.folder / "restored"
    settings = Settings.model_construct(data_dir=folder, signing_key=SecretStr(SIGNING_KEY))
    lists = [path for gateway in site.gateways for path in gateway.folder.rglob(FILE_NAME)]
    await chatledger.restore(backup_file(site), erasures=lists, settings=settings)
    async with chatledger.connect(settings) as ledger:
        for secret in journal.secrets:
            if secret.fate == "held" and secret.is_backed_up:
                with suppress(Held):
                    await ledger.erase(secret.conversation)
        await ledger.rebuild(VIEWS)
        problems = (await ledger.verify()).problems
        journal.surprises += [f"after a restore, verify says {each}" for each in problems]
        searches = await _search_output(ledger, True)
    return [Search("files", True, _in_files([folder])), *searches]


async def _search_output(ledger, is_restored):
    await ledger.export(export := BytesIO())
    feed = [event.model_dump_json() async for event in ledger.feed("search", follow=False)]
    return [
        Search("export", is_restored, _in_events(export.getvalue().decode().split("\n")[:-1])),
        Search("feed", is_restored, _in_events(feed)),
    ]


def _in_events(lines):
    return _found((json.loads(line)["type"], line.encode()) for line in lines)


def _in_files(folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    searched = (path for path in paths if RAFT_LOGS not in path.parts)
    return _found((str(path), unpacked(path)) for path in searched)


def _in_rows(database_url):
    with psycopg.connect(database_url) as sql:
        tables = sql.execute("SELECT relid::regclass::text FROM pg_stat_user_tables").fetchall()
        return _found(
            (table, str(row).encode())
            for (table,) in tables
            for row in sql.execute(f"SELECT * FROM {table}")
        )


def _found(places):
    texts = ((where, with_decoded(data).decode("latin-1")) for where, data in places)
    return {secret: where for where, text in texts for secret in SECRET.findall(text)}

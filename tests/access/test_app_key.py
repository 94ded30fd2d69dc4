"""The producer's key that `up` keeps in the data dir."""

import json
from pathlib import Path

import httpx

from tests.access.callers import bearer
from tests.rig.commands import Service, run


def app_key(data_dir=".chatledger"):
    return Path(data_dir, "app.key").read_text().strip()


def status_of(up, key, path="/api/conversations"):
    return httpx.get(up.url + path, headers=bearer(key), trust_env=False).status_code


def test_it_is_a_private_producers_key_that_lasts_until_it_is_revoked():
    with Service("up") as up:
        first = app_key()
        assert Path(".chatledger/app.key").stat().st_mode & 0o777 == 0o600
        assert (status_of(up, first), status_of(up, first, "/api/keys")) == (200, 403)
    with Service("up") as up:
        assert app_key() == first
        [listed] = json.loads(run("keys", "list", "--json").stdout)
        assert (listed["name"], listed["roles"]) == ("app", ["producer"])
        run("keys", "revoke", listed["id"])
        assert status_of(up, first) == 401
    with Service("up") as up:
        assert (status_of(up, first), status_of(up, app_key())) == (401, 200)


def test_it_outlives_a_restore_that_replaces_an_unused_ledgers_own():
    with Service("up"):
        run("backup", "-o", "backup.tar")
    with Service("up", "--data-dir", "new"):
        unused = app_key("new")
    Path("erasures.jsonl").touch()

    run("restore", "backup.tar", "--erasures", "erasures.jsonl", "--data-dir", "new")

    with Service("up", "--data-dir", "new") as up:
        keys = app_key(), app_key("new"), unused
        assert [status_of(up, key) for key in keys] == [200, 200, 401]

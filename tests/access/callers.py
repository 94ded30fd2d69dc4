"""Getting credentials, as their users do."""

PASSWORD = "correct horse"


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


async def make_key(http, *roles, projects=None, name="app"):
    body = {"name": name, "roles": roles, "projects": projects}
    return ok(await http.post("/api/keys", json=body))


async def key(http, *roles, projects=None):
    return bearer((await make_key(http, *roles, projects=projects))["key"])


async def make_token(http, user="ada", project="shop", headers=None, **fields):
    body = {"user": user, "project": project} | fields
    return ok(await http.post("/api/tokens", json=body, headers=headers))["token"]


async def token(http, **fields):
    return bearer(await make_token(http, **fields))


async def log_in(client, path="/api/session", **body):
    client.headers["X-CSRF-Token"] = ok(await client.post(path, json=body))["csrf"]
    return client


async def register(client, name="eve"):
    return await log_in(client, "/api/accounts", name=name, password=PASSWORD)


def session_of(client):
    cookie = f"chatledger_session={client.cookies['chatledger_session']}"
    return {"Cookie": cookie, "X-CSRF-Token": client.headers["X-CSRF-Token"]}

"""What each route needs. A route that is not here is refused to all but an unlimited admin."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from chatledger.access.grant import KEY_ROLES
from chatledger.domain.ids import USER


class ScopeSource(Enum):
    """Where a request names what it touches, which must lie in the credential's scope."""

    CONVERSATION = auto()
    """`{id}` in the path."""
    PROJECT = auto()
    """`{project}` in the path."""
    QUERY = auto()
    """`project`, `user` and `conversation`. A limited credential's own are filled in."""
    ROUTE = auto()
    """In the body, a header or the answer. The route or the library checks it."""
    LEDGER = auto()
    """Everything, so the credential must not be limited to projects or to a user."""


@dataclass(frozen=True, slots=True)
class AccessRule:
    """Any one of `roles` will do. With none, the route is open to all."""

    roles: frozenset[str] = frozenset()
    reach: ScopeSource = ScopeSource.ROUTE
    produces: bool = False
    """It puts people's words into a project."""
    url_token: bool = False
    """`EventSource` calls it, and cannot send a header."""
    cookies: bool = True
    identifies: bool = True
    """False if the answer is the same for everyone."""
    reads: bool = False
    """It shows the text of the conversation that it names, so staff's use of it is recorded.

    A route that shows several, or a range, records them itself.
    """
    route: str = ""


_ADMINS = frozenset({"admin"})
PRODUCERS = _ADMINS | {"producer"}
_AUDITORS = _ADMINS | {"auditor"}
_ANALYSTS = _AUDITORS | {"analyst"}
_STAFF = _ANALYSTS | PRODUCERS
_CHAT_ROLES = PRODUCERS | {USER}

_PUBLIC = AccessRule(identifies=False)
_CHAT = AccessRule(_CHAT_ROLES, ScopeSource.CONVERSATION, produces=True)
_PRODUCE = AccessRule(PRODUCERS, ScopeSource.CONVERSATION, produces=True)
_READ = AccessRule(_STAFF | {USER}, ScopeSource.CONVERSATION, reads=True)
_READ_MEMORY = AccessRule(PRODUCERS | _AUDITORS, ScopeSource.CONVERSATION, reads=True)
_READ_USAGE = AccessRule(_STAFF | {"usage"}, ScopeSource.CONVERSATION)
_AUDIT = AccessRule(_AUDITORS, ScopeSource.CONVERSATION, reads=True)
_ADMINISTER = AccessRule(_ADMINS, ScopeSource.CONVERSATION)
_ANALYSE = AccessRule(_ANALYSTS, ScopeSource.QUERY)
_RECALL = AccessRule(PRODUCERS | _AUDITORS, ScopeSource.QUERY)

UNLISTED = AccessRule(_ADMINS, ScopeSource.LEDGER)
_UNSERVED = AccessRule(frozenset({*KEY_ROLES, USER}))
"""Every route under /v1 is given a rule, so any caller may learn that there is no other."""

_TABLE = {
    "POST …/turns": _CHAT,
    "POST …/cancel": _CHAT,
    "POST …/messages": _CHAT,
    "POST …/switch": _CHAT,
    "POST …/feedback": _CHAT,
    "POST …/close": _CHAT,
    "POST …/remove": _CHAT,
    "PUT …/title": _CHAT,
    "POST …/turns/{turn}/deltas": _PRODUCE,
    "POST …/turns/{turn}/heartbeat": _PRODUCE,
    "POST …/turns/{turn}/request": _PRODUCE,
    "POST …/turns/{turn}/end": _PRODUCE,
    "POST …/pop": replace(_PRODUCE, reads=True),
    "POST …/fork": _PRODUCE,
    "PATCH …/state": _PRODUCE,
    "PATCH …/metadata": replace(_PRODUCE, reads=True),
    "DELETE …/window": _PRODUCE,
    "PUT …/messages/{message}/pin": _PRODUCE,
    "DELETE …/messages/{message}/pin": _PRODUCE,
    "GET …": _READ,
    "GET …/messages": _READ,
    "GET …/messages/{message}/attachments/{index}": _READ,
    "GET …/messages/{message}/siblings": _READ,
    "GET …/events": replace(_READ, url_token=True),
    "GET …/metadata": replace(_READ, roles=_STAFF),
    "GET …/threads": replace(_READ, roles=_STAFF),
    "GET …/turns": _READ_USAGE,
    "GET …/usage": _READ_USAGE,
    "GET …/window": _READ_MEMORY,
    "GET …/state": _READ_MEMORY,
    "GET …/replay": _AUDIT,
    "GET …/prompts": _AUDIT,
    "GET …/verify": replace(_AUDIT, reads=False),
    "GET …/receipt": replace(_AUDIT, reads=False),
    "GET …/bundle": _AUDIT,
    "DELETE …": _ADMINISTER,
    "POST …/redact": _ADMINISTER,
    "PUT …/hold": _ADMINISTER,
    "DELETE …/hold": _ADMINISTER,
    "GET /api/holds": AccessRule(_AUDITORS, ScopeSource.QUERY),
    "POST /api/holds": AccessRule(_ADMINS),
    "DELETE /api/holds/{id}": AccessRule(_ADMINS),
    "DELETE /api/users/{user}": AccessRule(_ADMINS, ScopeSource.LEDGER),
    "POST /api/users/{user}/redact": AccessRule(_ADMINS, ScopeSource.LEDGER),
    "POST /api/projects/{project}/redact": AccessRule(_ADMINS, ScopeSource.PROJECT),
    "GET /api/conversations": AccessRule(_READ.roles, ScopeSource.QUERY),
    "GET /api/search": AccessRule(_READ.roles, ScopeSource.QUERY),
    "GET /api/events": _ANALYSE,
    "GET /api/export": _ANALYSE,
    "GET /api/usage": AccessRule(_ANALYSTS | {"usage"}, ScopeSource.QUERY),
    "GET /api/report": AccessRule(_AUDITORS, ScopeSource.QUERY),
    "GET /api/reads": AccessRule(_AUDITORS, ScopeSource.LEDGER),
    "GET /api/recall": _RECALL,
    "GET /api/profile": _RECALL,
    "PATCH /api/profile": AccessRule(PRODUCERS, ScopeSource.QUERY, produces=True),
    # This GET starts a turn, so a link on another site must not be able to bring a cookie to it.
    "GET /api/chat/stream": AccessRule(_CHAT_ROLES, url_token=True, cookies=False),
    "POST /api/chat": AccessRule(_CHAT_ROLES),
    "GET /api/chat/{id}/stream": AccessRule(_CHAT_ROLES, url_token=True, reads=True),
    "GET /api/chat/{id}/messages": AccessRule(_CHAT_ROLES, reads=True),
    "POST /api/chat/{id}/stop": AccessRule(_CHAT_ROLES),
    "GET /api/projects": AccessRule(_STAFF),
    "GET /api/projects/{project}": AccessRule(_STAFF, ScopeSource.PROJECT),
    "PUT /api/projects/{project}": AccessRule(_ADMINS),
    "POST /api/projects/{project}/price-corrections": AccessRule(_ADMINS, ScopeSource.PROJECT),
    "DELETE /api/projects/{project}": AccessRule(_ADMINS, ScopeSource.PROJECT),
    "GET /api/projects/{project}/page": _PUBLIC,
    "POST /api/projects/{project}/visit": AccessRule(),
    "POST /api/tokens": AccessRule(PRODUCERS),
    "GET /api/keys": AccessRule(_ADMINS),
    "POST /api/keys": AccessRule(_ADMINS),
    "DELETE /api/keys/{id}": AccessRule(_ADMINS),
    "POST /api/accounts": AccessRule(),
    "GET /api/session": AccessRule(),
    "POST /api/session": AccessRule(),
    "DELETE /api/session": AccessRule(frozenset(KEY_ROLES)),
    "PUT /api/session/password": AccessRule(_ADMINS),
    "GET /api/status": AccessRule(_STAFF, ScopeSource.LEDGER),
    "GET /metrics": AccessRule(_STAFF | {"usage"}, ScopeSource.LEDGER),
    "GET /healthz": _PUBLIC,
    "GET /readyz": _PUBLIC,
    "GET /docs": _PUBLIC,
    "GET /openapi.json": _PUBLIC,
    "GET /": _PUBLIC,
    "GET /console": _PUBLIC,
    "GET /console/": _PUBLIC,
    "GET /chat": _PUBLIC,
    "GET /chat/": _PUBLIC,
    "GET /chat/{project}": _PUBLIC,
    "GET /chat/{project}/": _PUBLIC,
    "GET /static/{path:path}": _PUBLIC,
}
RULES: Mapping[str, AccessRule] = {
    route: replace(rule, route=route)
    for short, rule in _TABLE.items()
    for route in [short.replace("…", "/api/conversations/{id}")]
}


class AccessRules:
    """Finds a request's rule before any router has seen it."""

    def __init__(self, rules: Mapping[str, AccessRule]) -> None:
        self._by_method: dict[str, list[tuple[re.Pattern[str], AccessRule]]] = {}
        for route, rule in rules.items():
            method, path = route.split()
            path = re.escape(path).replace(r"\{path:path\}", ".*").replace(r"\{name\}", ".+")
            path = path.replace(r"\{user\}", ".+")  # A user's id may be a URL.
            pattern = re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", path))
            self._by_method.setdefault(method, []).append((pattern, rule))

    def find(self, method: str, path: str) -> tuple[AccessRule, dict[str, str]]:
        """The rule, and the path's parameters."""
        for pattern, rule in self._by_method.get("GET" if method == "HEAD" else method, ()):
            if found := pattern.fullmatch(path):
                return rule, found.groupdict()
        return _UNSERVED if path.startswith("/v1/") else UNLISTED, {}

"""Whose allowances a request counts against. Each gateway counts for itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_network

from starlette.requests import Request

from chatledger.access.allowances import Allowance, Rate
from chatledger.access.grant import Grant
from chatledger_services.gateway.settings import GatewaySettings

VISITOR_PREFIX = "~visitor-"


class Limits:
    """Identities that are free to make also share an allowance: an account's, or an address's."""

    def __init__(self, settings: GatewaySettings) -> None:
        self._users = Allowance(settings.user_requests_per_minute, settings.user_concurrency)
        self._groups = Allowance(settings.group_requests_per_minute, settings.group_concurrency)
        self._keys = Allowance(settings.key_requests_per_minute, settings.key_concurrency)
        self.logins_from = Rate("attempts to log in", settings.address_logins_per_minute, 60)
        self.logins_as = Rate("attempts to log in", 10, 600)
        self.visitors = Rate("new visitors", settings.address_visitors_per_hour, 3600)
        self.registrations = Rate("new accounts", settings.address_accounts_per_hour, 3600)

    @contextmanager
    def counting(self, request: Request, grant: Grant | None) -> Iterator[None]:
        """Serve a request inside this block."""
        entered = []
        try:
            for allowance, caller in self._charged(request, grant):
                allowance.enter(caller)
                entered.append((allowance, caller))
            yield
        finally:
            for allowance, caller in entered:
                allowance.leave(caller)

    def _charged(self, request: Request, grant: Grant | None) -> Iterator[tuple[Allowance, str]]:
        if grant is not None:
            yield self._users if grant.is_browser else self._keys, grant.holder
        if grant is not None and grant.account is not None:
            yield self._groups, f"account {grant.account}"
        elif grant is None or (grant.user or "").startswith(VISITOR_PREFIX):
            yield self._groups, address_of(request)


def address_of(request: Request) -> str:
    """The caller's address. In IPv6 that is its /64, all of which one subscriber holds."""
    host = request.client.host if request.client else ""
    if ":" not in host or "." in host:
        return host
    try:
        return str(ip_network((host, 64), strict=False))
    except ValueError:  # A proxy has forwarded something that is no address.
        return host

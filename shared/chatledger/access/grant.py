"""What a credential allows."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from chatledger.domain.ids import ANONYMOUS, USER
from chatledger.errors import LedgerError


class Unauthorized(LedgerError):
    """The request carries no credential that is valid."""

    code = "unauthorized"


class Forbidden(LedgerError):
    """The credential does not allow this. It says nothing of whether the thing exists."""

    code = "forbidden"


class RateLimited(LedgerError):
    """The caller has used up an allowance."""

    code = "rate_limited"

    def __init__(self, what: str, seconds: float) -> None:
        self.retry_after = math.ceil(seconds)
        super().__init__(f"too many {what}: try again in {self.retry_after} s")


KeyRole = Literal["producer", "auditor", "analyst", "usage", "admin"]
KEY_ROLES: tuple[KeyRole, ...] = get_args(KeyRole)


@dataclass(frozen=True, slots=True)
class Grant:
    """Roles, within a scope of projects and perhaps of one user."""

    kind: Literal["key", "account", "token"]
    id: str
    name: str
    roles: frozenset[str]
    projects: frozenset[str] | None = None
    """None is all of them."""
    user: str | None = None
    """The one user whom a browser token or a person's key reaches."""
    account: str | None = None
    """The account that this is, or that made it. They share one allowance."""
    session: str | None = None
    """The login that it came by, if any."""

    @property
    def actor(self) -> str:
        """What events call it. A person's name stays out, since acts outlive an erasure."""
        return self.name if self.kind == "key" else USER

    @property
    def holder(self) -> str:
        """The id that sessions and tokens store, so that they end with this key or account."""
        return f"{self.kind}-{self.id}"

    @property
    def own_user(self) -> str:
        """The user id under which this key or account chats on the chat page."""
        return self.user or f"~{self.holder}"

    @property
    def is_browser(self) -> bool:
        """Whether an end user holds it, who must not see or steer the model's instructions."""
        return self.kind == "token"

    @property
    def is_limited(self) -> bool:
        """Whether it reaches only some projects, or only one user."""
        return self.projects is not None or self.user is not None

    @property
    def only_project(self) -> str | None:
        """Its project, if it has exactly one."""
        return next(iter(self.projects)) if self.projects and len(self.projects) == 1 else None

    @property
    def home(self) -> str:
        """The project of a request that names none."""
        return self.only_project or "default"

    def covers(self, projects: frozenset[str] | None) -> bool:
        """Whether all of `projects` are in its scope."""
        return self.projects is None or (projects is not None and projects <= self.projects)

    def speaker(self, named: str | None) -> str:
        """The user of a turn that names this one. A person's key always speaks as its person."""
        return (named or self.user if self.is_browser else self.user or named) or ANONYMOUS

    def reaches(self, project: str, user: str | None) -> bool:
        """Whether this user of this project is in its scope. No user stands for all of them."""
        return self.covers(frozenset({project})) and self.user in (None, user)

    def require(self, project: str, user: str | None) -> None:
        """Refuse unless it `reaches` them."""
        if not self.reaches(project, user):
            raise out_of_scope()


ADMIN = Grant("key", "admin", "admin", frozenset({"admin"}))


def out_of_scope() -> Forbidden:
    """The one refusal for all that lies outside a scope, whether or not it exists."""
    return Forbidden("this credential does not reach that project or user")

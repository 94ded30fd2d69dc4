"""Conversation ids, `user:project:session`, and the keys that stand for them."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field
from typing import Self

from chatledger.errors import InvalidInput

MAX_ID_LENGTH = 256
_LONGEST_THREAD_ID = 4096

USER = "user"
"""The actor of every event that a browser token causes."""

ANONYMOUS = "anonymous"
"""The user of a request that names none. It is many strangers."""

PROJECTS = "_projects"
PROFILES = "_profiles"
ADMIN_EVENTS = "_acts"
RESERVED_PROJECTS = (PROJECTS, PROFILES, ADMIN_EVENTS)
"""The ledger keeps its own records as conversations of these projects, which no slug can name.

So they are chained, replayed and verified by the same code as all the others.
"""

_SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_THREAD = re.compile(r"(?<=.)~~[0-9a-f]{16}\Z")
"""Ends the id of a thread, and the rest is the id of its parent."""
_FORBIDDEN = re.compile(r"[/\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class ConversationId:
    """A valid id. `key` stands for it in subjects and tables, where no user text may go."""

    user: str
    project: str
    session: str
    key: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_name(self.user, "user")
        if self.project not in RESERVED_PROJECTS:
            check_project(self.project)
        check_name(parent_of(self.session) or self.session, "session")
        if ":" in self.session:
            raise InvalidInput(f"session {self.session!r} must not hold a colon")
        object.__setattr__(self, "key", key_of(str(self)))

    def __str__(self) -> str:
        return f"{self.user}:{self.project}:{self.session}"

    @property
    def root(self) -> "ConversationId":
        """The parent of a thread. Any other conversation is its own root."""
        session = parent_of(self.session)
        return ConversationId(self.user, self.project, session) if session else self

    def thread(self, name: str) -> "ConversationId":
        """The thread with this name under the same root."""
        return ConversationId(self.user, self.project, f"{self.root.session}~~{key_of(name)[:16]}")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Split at the last two colons, so that a user id may hold colons."""
        parts = text.rsplit(":", 2)
        if len(parts) != 3:
            raise InvalidInput(f"conversation id {text[:80]!r} is not user:project:session")
        return cls(*parts)


def parent_of(name: str) -> str | None:
    """The id or session of a thread's parent, from the thread's own. None for any other."""
    found = _THREAD.search(name) if isinstance(name, str) and "~~" in name else None
    return name[: found.start()] if found and name[found.start() - 1] != ":" else None


def parse_conversation(text: str) -> ConversationId:
    """An id that a caller gave. The ledger's own records are not conversations."""
    conversation = ConversationId.parse(text)
    check_project(conversation.project)
    return conversation


def project_record(project: str) -> ConversationId:
    """Where a project's settings are recorded."""
    return ConversationId("ledger", PROJECTS, check_project(project))


def profile_record(user: str, project: str, number: int = 0) -> ConversationId:
    """Where corrections to a user's profile are recorded, once `number` records are erased.

    An erased id is never used again, but its user may come back. Every record's id begins with
    that of the first.
    """
    suffix = f".{number}" if number else ""
    return ConversationId(user, PROFILES, check_project(project) + suffix)


def corrected_project(record: ConversationId) -> str:
    """The project that a profile's record belongs to. No slug holds a dot."""
    return record.session.partition(".")[0]


def admin_record() -> ConversationId:
    """Where admin events on the whole ledger are recorded."""
    return ConversationId("ledger", ADMIN_EVENTS, "all")


def holds_record() -> ConversationId:
    """The register of legal holds."""
    return ConversationId("ledger", ADMIN_EVENTS, "holds")


def user_id(value: object) -> str:
    """The id under which a client's name for a user is stored. An id holds no `/`; a URL does."""
    return check_name(value.replace("/", "%2F") if isinstance(value, str) else value, "user")


def session_id(value: object) -> str:
    """The session under which an application's own id for a thread is stored.

    `:` and `/` are spelt `~3A` and `~2F`, and the end of a very long id gives way to its hash.
    """
    if isinstance(value, str):
        value = value.replace(":", "~3A").replace("/", "~2F")
        if parent_of(value):
            return value
        if MAX_ID_LENGTH < len(value) <= _LONGEST_THREAD_ID and not _FORBIDDEN.search(value):
            value = f"{value[: MAX_ID_LENGTH - 33]}~{key_of(value)}"
    return check_name(value, "session")


def key_of(text: str) -> str:
    """The first 128 bits of the SHA-256 of `text`, in hex."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def new_id() -> str:
    """A random id for a turn, a commit or an owner."""
    return secrets.token_hex(8)


def check_name(value: object, what: str, allow: str = "") -> str:
    """Accept any short text that can stand in a URL's path and on one line of a log."""
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{what} must be a string that is not empty")
    if len(value) > MAX_ID_LENGTH:
        raise InvalidInput(f"{what} is longer than {MAX_ID_LENGTH} characters")
    if found := _FORBIDDEN.search(value.replace(allow, "")):
        raise InvalidInput(f"{what} {value!r} must not hold {found.group()!r}")
    return value


SCORE_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
UNNAMED_SCORE = "rating"
"""What an export calls the feedback that has no name, such as thumbs."""


def check_project(value: object) -> str:
    """Accept a slug. It is the one name that appears in a subject."""
    if not isinstance(value, str) or not _SLUG.fullmatch(value):
        raise InvalidInput(
            f"project {str(value)[:80]!r} is not a slug: use up to 64 letters, digits, - and _"
        )
    return value

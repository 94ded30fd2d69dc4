"""What a run leaves behind. It is all plain data, so the checker needs no server."""

from collections import Counter, deque
from dataclasses import dataclass, field


@dataclass
class Shown:
    """The events that one connection delivered: a turn's, or with no `turn_id` all of them."""

    conversation: str
    turn_id: str | None
    after: int
    events: list = field(default_factory=list)


@dataclass
class Relayed:
    """One try of a call under /v1, and the text that it delivered. The gateway names its turn."""

    conversation: str
    question: str
    turn_id: str | None = None
    text: str = ""
    is_whole: bool = False


@dataclass
class Added:
    """An acknowledged write of messages."""

    conversation: str
    messages: list
    version: int


@dataclass
class Delta:
    """An acknowledged delta of an external turn."""

    conversation: str
    turn_id: str
    seq: int
    text: str


@dataclass
class Backup:
    """By conversation: the version that some client knew of when it began, and the one it holds."""

    floors: dict[str, int]
    versions: dict[str, int]


@dataclass
class Refused:
    """A turn that was sent once, and refused."""

    conversation: str
    turn_id: str


@dataclass
class Read:
    """A read of `history` or `window`, begun when some client knew of version `floor`."""

    conversation: str
    view: str
    floor: int
    body: dict


@dataclass
class NodeRead:
    """The version that one node gave, to a read begun when some client knew of version `floor`."""

    node: str
    conversation: str
    floor: int
    version: int


@dataclass
class Secret:
    """A text that stands in one conversation only, and was answered there."""

    conversation: str
    text: str
    fate: str | None = None
    """It is `redacted`, `erased` or `held` once that has been acknowledged."""
    is_backed_up: bool = False
    """Whether it was said before the backup that is restored."""


@dataclass
class Search:
    """The secrets in one kind of place, each with a file, table or event that has it."""

    place: str
    is_restored: bool
    found: dict[str, str]

    def __str__(self):
        return f"the {'restored' if self.is_restored else 'live'} ledger's {self.place}"


@dataclass
class Journal:
    """All that clients were shown or acknowledged."""

    shown: list[Shown] = field(default_factory=list)
    relayed: list[Relayed] = field(default_factory=list)
    added: list[Added] = field(default_factory=list)
    deltas: list[Delta] = field(default_factory=list)
    erased: dict[str, bool] = field(default_factory=dict)
    """Whether each erasure that was asked for was acknowledged."""
    backups: list[Backup] = field(default_factory=list)
    secrets: list[Secret] = field(default_factory=list)
    refused: list[Refused] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    node_reads: list[NodeRead] = field(default_factory=list)
    surprises: list[str] = field(default_factory=list)
    """Answers and exits that no fault excuses, such as a 500."""
    known: dict[str, int] = field(default_factory=dict)
    """The highest version that any client has seen, for every conversation that was used."""
    growing: deque = field(default_factory=lambda: deque(maxlen=10))
    """The conversations of the latest new versions."""
    work: Counter = field(default_factory=Counter)

    def learn(self, conversation, version):
        if version > self.known.get(conversation, 0):
            self.growing.append(conversation)
        self.known[conversation] = max(version, self.known.get(conversation, 0))


@dataclass
class Evidence:
    """The journal, and what the provider, the log and the views held at the end."""

    journal: Journal
    prompts: list[list[dict]]
    """The messages of each request that the provider got."""
    log: dict[str, list[dict]]
    """The events of each conversation, and of each thread."""
    rows: dict[str, Counter]
    """By table, as the consumers left them."""
    rebuilt_rows: dict[str, Counter]
    """By table, after a rebuild into an empty database."""
    erased: dict[str, list[bool]] = field(default_factory=dict)
    """For each erasure that began, whether each message left in the log is a tombstone."""
    searches: list[Search] = field(default_factory=list)

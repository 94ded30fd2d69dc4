"""The rule for importing: add the messages of a transcript that the conversation lacks."""

from collections import defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from chatledger.domain.attachments import detached
from chatledger.domain.commands.branches import move_head
from chatledger.domain.commands.writes import append_message, require_idle, require_open
from chatledger.domain.decide import Decision
from chatledger.domain.events import TitleSet
from chatledger.domain.state import Entry
from chatledger.domain.transcripts import Node, Transcript, source_user
from chatledger.errors import Conflict


class SourceUserMismatch(Conflict):
    """The conversation was imported from a record that named another user."""


@dataclass(frozen=True, slots=True)
class Merge:
    """Merge a transcript into the conversation's tree. Returns how many messages were new.

    A message is known if one with the same parent says the same, whatever its metadata. So a
    second import adds nothing, a longer one adds its tail, and a changed one adds a branch.
    """

    transcript: Transcript

    def decide(self, decision: Decision) -> int:
        before, transcript = decision.state, self.transcript
        tree = before.whole_tree()
        if not transcript.is_linear:  # The head will move among the messages being added.
            decision.state = replace(before, tree=tree)
        children: defaultdict[int, list[Entry]] = defaultdict(list)
        for entry in tree:
            children[entry.parent].append(entry)
        if children[0] and (user := source_user(transcript.nodes[0].message)):
            users = [known for entry in children[0] if (known := source_user(entry.message))]
            if users and user not in users:
                raise SourceUserMismatch(f"{before.id} holds the conversation of another user")
        ids: list[int] = []
        for node in transcript.nodes:
            parent = 0 if node.parent is None else ids[node.parent]
            twin = _claim(children[parent], node) if parent in children else None
            ids.append(twin or _add(decision, parent, node))
        added = decision.state.last_id - before.last_id
        if added:
            require_open(before)
            require_idle(before)
            move_head(decision, ids[transcript.head], "import")
        if transcript.title and before.title is None:
            decision.emit(TitleSet(title=transcript.title))
        return added


def _claim(siblings: list[Entry], node: Node) -> int | None:
    """Take the stored twin of `node`. Each is taken once, so equal siblings stay two."""
    given = Entry(0, 0, detached(node.message))
    for index, entry in enumerate(siblings):
        if detached(entry.message) == given.message or detached(entry.sent) == given.sent:
            return siblings.pop(index).id
    return None


def _add(decision: Decision, parent: int, node: Node) -> int:
    move_head(decision, parent, "import")
    return append_message(decision, node.message, created_at=node.created_at)

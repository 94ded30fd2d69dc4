"""Rules for what a thread writes to its parent."""

from dataclasses import dataclass

from chatledger.domain.commands.writes import require_open
from chatledger.domain.decide import Decision
from chatledger.domain.events import ThreadOpened, TitleSet
from chatledger.domain.wire.kept import parsed

_LONGEST_TITLE = 200


@dataclass(frozen=True, slots=True)
class OpenThread:
    """Name a new thread in its parent, which refuses if it is closed, removed or erased."""

    event: ThreadOpened

    def decide(self, decision: Decision) -> None:
        require_open(decision.state)
        decision.emit(self.event)


@dataclass(frozen=True, slots=True)
class AdoptTitle:
    """Name a conversation that has no title by the answer to its client's title call."""

    answer: str

    def decide(self, decision: Decision) -> None:
        text = self.answer.rpartition("</think>")[2].strip()
        title = parsed(text[text.find("{") : text.rfind("}") + 1]).get("title", text)
        if decision.state.title is None and isinstance(title, str):
            title = title.strip().strip('"')
            if 0 < len(title) <= _LONGEST_TITLE and title.isprintable():
                decision.emit(TitleSet(title=title))

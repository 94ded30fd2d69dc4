"""A cache of projects' settings, so that a turn pays no read for them."""

from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any, TypeVar

from chatledger.domain.ids import project_record
from chatledger.domain.projects import Project
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.strategies import Strategy, compress
from chatledger.domain.prompt.token_counter import TokenCounter, Tokenizer, estimate_tokens
from chatledger.errors import InvalidInput
from chatledger.log.commit import Damaged
from chatledger.store.loader import Loader
from chatledger.support.caches import ShortLivedCache
from chatledger.support.tasks import map_concurrently

T = TypeVar("T")

_MOST_PROJECTS = 10_000
_ENTRY_POINTS = {"tokenizer": "chatledger.tokenizers", "strategy": "chatledger.strategies"}


class ProjectCache(ShortLivedCache[Project]):
    """Projects' settings, and prompt builders with the plugins that they name."""

    def __init__(
        self,
        loader: Loader,
        tokenizers: Mapping[str, Tokenizer],
        strategies: Mapping[str, Strategy],
    ) -> None:
        super().__init__(self._read_project, _MOST_PROJECTS)
        self._loader = loader
        self._tokenizers: dict[str, Tokenizer] = {"estimate": estimate_tokens, **tokenizers}
        self._strategies: dict[str, Strategy] = {"compress": compress, **strategies}

    def prompt(self, project: Project, **fields: Any) -> PromptBuilder:
        """A prompt with the tokenizer and the strategy that `project` names."""
        tokenizer, named = project.memory.tokenizer or "estimate", project.memory.strategy
        counter = TokenCounter(_plugin("tokenizer", self._tokenizers, tokenizer))
        strategy = _plugin("strategy", self._strategies, named) if named else None
        return PromptBuilder(project, counter=counter, strategy=strategy, **fields)

    async def survey(self, names: Sequence[str]) -> tuple[dict[str, Project], dict[str, Damaged]]:
        """Read these from the log: those that are configured, and those that cannot be read."""
        projects: dict[str, Project] = {}
        unreadable: dict[str, Damaged] = {}

        async def read(name: str) -> None:
            try:
                state = await self._loader.state(project_record(name))
                if state.settings is not None:
                    projects[name] = Project.stored(state.settings)
            except Damaged as error:
                unreadable[name] = error

        await map_concurrently(read, names)
        return dict(sorted(projects.items())), unreadable

    async def _read_project(self, name: str) -> Project:
        return Project.stored((await self._loader.state(project_record(name))).settings)


def _plugin(kind: str, known: dict[str, T], name: str) -> T:
    """A tokenizer or strategy: the program's, or else an installed one, which joins the `known`.

    A project holds only a name, so whoever can edit one cannot make a server import anything.
    """
    if name not in known:
        installed = entry_points(group=_ENTRY_POINTS[kind])
        if name not in installed.names:
            names = ", ".join(sorted({*known, *installed.names}))
            raise InvalidInput(f"this process has no {kind} {name[:80]!r}, only {names}")
        known[name] = installed[name].load()
    return known[name]

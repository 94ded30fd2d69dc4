"""Reading and changing projects. Each change is an event, and reaches every process."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from chatledger.custody.restore_list import RetentionSet, add_to_list
from chatledger.domain.ids import project_record
from chatledger.domain.projects import (
    CorrectPrice,
    Price,
    PriceCorrection,
    Project,
    SetProject,
    check_price_name,
)
from chatledger.domain.prompt.assembly import without_variables
from chatledger.domain.state import Conversation
from chatledger.domain.values import Json, storable
from chatledger.errors import InvalidInput, OverBudget, Unavailable, already_done
from chatledger.log.commit import Damaged
from chatledger.recall.view import RECALL
from chatledger.views.history.monitoring import project_names
from chatledger.wiring import Parts

_ROOM_FOR_A_QUESTION = 16


class Projects:
    """`ledger.projects`."""

    def __init__(self, parts: Parts, actor: str) -> None:
        self._parts = parts
        self._actor = actor

    async def get(self, name: str) -> Project:
        """The project's settings. One that nobody has configured has the defaults."""
        return Project.stored((await self._parts.loader.state(project_record(name))).settings)

    async def put(
        self, name: str, settings: Project | Mapping[str, Any], *, confirm: bool = False
    ) -> Project:
        """Replace the project's settings. What is left out takes its default.

        A shorter retention that would erase conversations at once needs `confirm`.
        """
        if not isinstance(settings, Project):
            settings = Project.parse(storable(dict(settings), "the project"))
        self._require_possible(settings)
        if not confirm and settings.erases:
            await self._parts.retention.require_confirmed(name, settings, await self.get(name))
        await self._set(name, settings.model_dump(mode="json", exclude_unset=True))
        if settings.memory.recalled or settings.memory.profile:
            with suppress(Unavailable):  # Turns then quote nothing until the view is filled.
                await self._parts.views.wait_for(RECALL)
        return settings

    async def correct_price(
        self,
        name: str,
        model: str,
        price: Price | Mapping[str, float],
        *,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Project:
        """Backdate a model's price: to `since`, or over its whole past.

        Without `until`, it is also the price from now on. Other models' prices are left alone.
        """
        given = {"model": storable(model, "the model"), "since": since, "until": until}
        command = CorrectPrice(PriceCorrection.parse(given | {"price": price}))
        await self._parts.writer.execute(project_record(name), command, self._actor)
        self._parts.projects.forget_all()
        return await self.get(name)

    async def delete(self, name: str) -> bool:
        """Return the project to the defaults; its conversations stay. False if it had none set."""
        return await self._set(name, None)

    async def list(self) -> dict[str, Project]:
        """The projects that are configured, by name, but for those that `survey` cannot read."""
        return (await self.survey())[0]

    async def survey(self) -> tuple[dict[str, Project], dict[str, Damaged]]:
        """The configured projects, and those whose record is damaged."""
        names = await self._parts.views.read_fresh("history", project_names)
        return await self._parts.projects.survey(names)

    async def _set(self, name: str, settings: Json | None) -> bool:
        command, kept = SetProject(settings), (await self.get(name)).retention_days
        changed, _ = await self._parts.writer.execute(project_record(name), command, self._actor)
        self._parts.projects.forget_all()
        if (days := Project.stored(settings).retention_days) != kept:
            with already_done("the settings are saved, but a restore would undo their retention"):
                entry = RetentionSet(name, days, datetime.now(UTC))
                await add_to_list(self._parts, entry)
        return changed

    def _require_possible(self, project: Project) -> None:
        for model in project.prices:
            check_price_name(model)
        for provider in (project.provider, *project.routes.values()):
            if provider is not None:
                self._parts.providers.require(provider)
        instructions = without_variables(project.system_prompt or "")
        prompt = self._parts.projects.prompt(
            project, params=project.params, system_prompt=instructions
        )
        budget = project.memory.max_tokens
        if not isinstance(budget, int):
            return
        try:
            needed = prompt.assemble(Conversation("")).tokens or 0
        except OverBudget:
            needed = budget
        if needed + _ROOM_FOR_A_QUESTION > budget:
            raise InvalidInput(
                f"memory.max_tokens is {budget}, which leaves no room for a question "
                "after the system prompt and tools"
            )

"""Projects: the settings that their conversations share."""

from typing import NotRequired, TypedDict

from fastapi import APIRouter, Request

from chatledger.api.internals import parts_of
from chatledger.domain.projects import PriceCorrection, Project, Theme
from chatledger.domain.values import storable
from chatledger_services.gateway.auth.scope import require_project_change_scope
from chatledger_services.gateway.dependencies import GrantDep, LedgerDep, Limit
from chatledger_services.gateway.http.bodies import JsonRoute, openapi_body, read_object

router = APIRouter(prefix="/api/projects", tags=["projects"], route_class=JsonRoute)


class ListedProject(Project):
    """A project's settings, with its name."""

    name: str


class ProjectList(TypedDict):
    """A page of projects, and the error's code for each whose settings cannot be read."""

    items: list[ListedProject]
    next: str | None
    unreadable: NotRequired[dict[str, str]]


@router.get("")
async def list_projects(
    ledger: LedgerDep, grant: GrantDep, limit: Limit = 100, cursor: str = ""
) -> ProjectList:
    """A page of the projects in your scope that are configured, by name."""
    projects, unreadable = await ledger.projects.survey()
    names = [name for name in projects if name > cursor and grant.covers(frozenset({name}))]
    items = [
        ListedProject.model_construct(name=name, **dict(projects[name])) for name in names[:limit]
    ]
    page = ProjectList(items=items, next=names[limit - 1] if len(names) > limit else None)
    codes = {name: e.code for name, e in unreadable.items() if grant.covers(frozenset({name}))}
    return page | {"unreadable": codes} if codes else page


@router.get("/{project}")
async def read_project(ledger: LedgerDep, project: str) -> Project:
    """A project's settings. One that nobody has configured has the defaults."""
    return await ledger.projects.get(project)


class ProjectPage(TypedDict):
    """What the chat page shows of a project."""

    opening: str | None
    title: str | None
    closing: str | None
    theme: Theme
    anonymous: bool


@router.get("/{project}/page")
async def read_project_page(ledger: LedgerDep, project: str) -> ProjectPage:
    """What the chat page shows of a project. Anyone may read it."""
    settings = await parts_of(ledger).projects.get(project)
    return {
        "opening": settings.opening,
        "title": settings.title,
        "closing": settings.closing,
        "theme": settings.theme,
        "anonymous": settings.anonymous,
    }


@router.put("/{project}", openapi_extra=openapi_body(Project))
async def put_project(
    request: Request, ledger: LedgerDep, project: str, confirm: bool = False
) -> Project:
    """Replace a project's settings. What is left out takes its default.

    A shorter retention that would erase conversations at once is a 409 that counts them, until it
    comes with `confirm`.
    """
    settings = Project.parse(storable(await read_object(request), "the project"))
    await require_project_change_scope(request, project, settings)
    return await ledger.projects.put(project, settings, confirm=confirm)


@router.post("/{project}/price-corrections", openapi_extra=openapi_body(PriceCorrection))
async def correct_price(request: Request, ledger: LedgerDep, project: str) -> Project:
    """Backdate a model's price. Answers the project's settings."""
    given = PriceCorrection.parse(storable(await read_object(request), "the correction"))
    return await ledger.projects.correct_price(
        project, given.model, given.price, since=given.since, until=given.until
    )


@router.delete("/{project}", status_code=204)
async def delete_project(ledger: LedgerDep, project: str) -> None:
    """Return a project to the defaults. Its conversations stay."""
    await ledger.projects.delete(project)

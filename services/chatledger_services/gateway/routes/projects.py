"""Projects: the settings that their conversations share."""

from fastapi import APIRouter, Request, Response
from msgspec import to_builtins

from chatledger import Page
from chatledger.api.internals import parts_of
from chatledger.domain.projects import PriceCorrection, Project
from chatledger.domain.values import storable
from chatledger_services.gateway.auth.scope import require_project_change_scope
from chatledger_services.gateway.dependencies import GrantDep, LedgerDep, Limit
from chatledger_services.gateway.http.bodies import JsonResponse, openapi_body, read_object

router = APIRouter(prefix="/api/projects", tags=["projects"])


@router.get("")
async def list_projects(
    ledger: LedgerDep, grant: GrantDep, limit: Limit = 100, cursor: str = ""
) -> Response:
    """A page of the projects in your scope that are configured, by name."""
    projects, unreadable = await ledger.projects.survey()
    names = [name for name in projects if name > cursor and grant.covers(frozenset({name}))]
    items = [{"name": name} | projects[name].model_dump(mode="json") for name in names[:limit]]
    page = to_builtins(Page(items, names[limit - 1] if len(names) > limit else None))
    codes = {name: e.code for name, e in unreadable.items() if grant.covers(frozenset({name}))}
    return JsonResponse(page | ({"unreadable": codes} if codes else {}))


@router.get("/{project}")
async def read_project(ledger: LedgerDep, project: str) -> Response:
    """A project's settings. One that nobody has configured has the defaults."""
    return JsonResponse((await ledger.projects.get(project)).model_dump(mode="json"))


@router.get("/{project}/page")
async def read_project_page(ledger: LedgerDep, project: str) -> Response:
    """What the chat page shows of a project. Anyone may read it."""
    settings = await parts_of(ledger).projects.get(project)
    shown = {"title", "opening", "closing", "theme", "anonymous"}
    return JsonResponse(settings.model_dump(mode="json", include=shown))


@router.put("/{project}", openapi_extra=openapi_body(Project))
async def put_project(
    request: Request, ledger: LedgerDep, project: str, confirm: bool = False
) -> Response:
    """Replace a project's settings. What is left out takes its default.

    A shorter retention that would erase conversations at once is a 409 that counts them, until it
    comes with `confirm`.
    """
    settings = Project.parse(storable(await read_object(request), "the project"))
    await require_project_change_scope(request, project, settings)
    stored = await ledger.projects.put(project, settings, confirm=confirm)
    return JsonResponse(stored.model_dump(mode="json"))


@router.post("/{project}/price-corrections", openapi_extra=openapi_body(PriceCorrection))
async def correct_price(request: Request, ledger: LedgerDep, project: str) -> Response:
    """Backdate a model's price. Answers the project's settings."""
    given = PriceCorrection.parse(storable(await read_object(request), "the correction"))
    stored = await ledger.projects.correct_price(
        project, given.model, given.price, since=given.since, until=given.until
    )
    return JsonResponse(stored.model_dump(mode="json"))


@router.delete("/{project}", status_code=204)
async def delete_project(ledger: LedgerDep, project: str) -> None:
    """Return a project to the defaults. Its conversations stay."""
    await ledger.projects.delete(project)

"""Projects: the settings that their conversations share."""

from fastapi import APIRouter, Request, Response

from chatledger import Page
from chatledger.domain.projects import Project
from chatledger_services.gateway.bodies import JsonResponse, read_object, takes
from chatledger_services.gateway.dependencies import Limit, TheLedger

router = APIRouter(prefix="/api/projects", tags=["projects"])


@router.get("")
async def list_projects(ledger: TheLedger, limit: Limit = 100, cursor: str = "") -> Response:
    """A page of the projects that are configured, by name."""
    projects = await ledger.projects.list()
    names = [name for name in projects if name > cursor]
    items = [{"name": name} | projects[name].model_dump(mode="json") for name in names[:limit]]
    return JsonResponse(Page(items, names[limit - 1] if len(names) > limit else None))


@router.get("/{project}")
async def read_project(ledger: TheLedger, project: str) -> Response:
    """A project's settings. One that nobody has configured has the defaults."""
    return JsonResponse((await ledger.projects.get(project)).model_dump(mode="json"))


@router.put("/{project}", openapi_extra=takes(Project))
async def put_project(request: Request, ledger: TheLedger, project: str) -> Response:
    """Replace a project's settings. What is left out takes its default."""
    stored = await ledger.projects.put(project, await read_object(request))
    return JsonResponse(stored.model_dump(mode="json"))


@router.delete("/{project}", status_code=204)
async def delete_project(ledger: TheLedger, project: str) -> None:
    """Return a project to the defaults. Its conversations stay."""
    await ledger.projects.delete(project)

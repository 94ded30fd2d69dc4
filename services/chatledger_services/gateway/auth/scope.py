"""Keeping a request inside its credential's scope."""

from urllib.parse import urlencode

from starlette.requests import Request

from chatledger import Project
from chatledger.access.authenticator import Authenticator
from chatledger.access.grant import Forbidden, Grant, out_of_scope
from chatledger.api.internals import parts_of
from chatledger.domain.ids import ConversationId, parse_conversation, user_id
from chatledger.errors import NotFound
from chatledger_services.gateway.auth.reads import note_named
from chatledger_services.gateway.auth.rules import AccessRule, ScopeSource


async def require_scope(
    request: Request, project: str, user: str | None, *, produces: bool
) -> None:
    """Refuse unless the caller reaches this user of this project. Every check ends here."""
    grant: Grant = request.auth
    grant.require(project, user)
    if produces and not grant.is_browser:
        authenticator: Authenticator = request.app.state.authenticator
        await authenticator.ownership.require_no_stranger(grant, project)


async def require_conversation_scope(
    request: Request, named: ConversationId, *, produces: bool
) -> None:
    """As `require_scope`. To a user's own token, threads and removed chats are not there."""
    await require_scope(request, named.project, named.user, produces=produces)
    if request.auth.is_browser and (
        named.root != named
        or (await parts_of(request.app.state.ledger).loader.state(named)).removed
    ):
        raise NotFound(f"there is no conversation {named}")
    await note_named(request, named)


async def require_url_scope(request: Request, rule: AccessRule, path: dict[str, str]) -> None:
    """Confine whatever the rule says that the URL names."""
    match rule.reach:
        case ScopeSource.CONVERSATION:
            named = parse_conversation(path["id"])
            await require_conversation_scope(request, named, produces=rule.produces)
        case ScopeSource.PROJECT:
            await require_scope(request, path["project"], request.auth.user, produces=rule.produces)
        case ScopeSource.QUERY:
            await _scope_query(request, rule)
        case ScopeSource.LEDGER:
            require_all_projects(request.auth)


def require_all_projects(grant: Grant) -> None:
    """Refuse a credential that reaches only some projects, or only one user."""
    if grant.is_limited:
        raise Forbidden("this needs a credential that is not limited to projects or a user")


async def _scope_query(request: Request, rule: AccessRule) -> None:
    grant: Grant = request.auth
    query = dict(request.query_params)
    if grant.is_limited:
        query = _narrowed(grant, query, request.query_params.getlist("conversation"))
        # The route sees one project and one user, whatever the caller repeated or left out.
        scoped = {name: query[name] for name in ("project", "user") if name in query}
        others = [pair for pair in request.query_params.multi_items() if pair[0] not in scoped]
        request.scope["query_string"] = urlencode([*others, *scoped.items()]).encode()
    if "project" in query:
        await require_scope(request, query["project"], query.get("user"), produces=rule.produces)


def _narrowed(grant: Grant, query: dict[str, str], conversations: list[str]) -> dict[str, str]:
    for named in map(parse_conversation, conversations):
        grant.require(named.project, named.user)
        query = {"project": named.project} | query
    if grant.is_browser and any(name.startswith("metadata.") for name in query):
        raise Forbidden("a browser token cannot search by metadata")
    if grant.user is not None:
        if user_id(query.get("user", grant.user)) != grant.user:
            raise out_of_scope()
        query = query | {"user": grant.user}
    if grant.only_project is not None:
        query = {"project": grant.only_project} | query
    if grant.projects is not None and "project" not in query:
        raise Forbidden("name one of this credential's projects, as `project`")
    return query


async def require_project_change_scope(request: Request, project: str, settings: Project) -> None:
    """As `require_scope`, but an account takes a project that is unused by configuring it."""
    grant: Grant = request.auth
    is_own = grant.covers(frozenset({project}))
    if not is_own and grant.kind != "account":
        raise out_of_scope()
    if grant.account is not None or grant.projects is not None:
        current = await request.app.state.ledger.projects.get(project) if is_own else Project()
        if not {*settings.upstream_ids} <= {*current.upstream_ids}:
            raise Forbidden("only the operator adds to a project's `upstream_ids`")
        for name in ("provider", "routes", "forward_headers") if grant.account else ():
            if (wanted := getattr(settings, name)) and wanted != getattr(current, name):
                raise Forbidden(f"only the operator chooses a project's `{name}`")
    if not is_own:
        await request.app.state.authenticator.ownership.claim(grant.id, project)

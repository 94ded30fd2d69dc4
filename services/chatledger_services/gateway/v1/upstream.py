"""The provider of one request, and what passes between it and the client."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from fastapi import Response

from chatledger import Project
from chatledger.domain.values import Json
from chatledger.errors import LedgerError
from chatledger.models.provider import Provider, ProviderRequest
from chatledger.turns.issued_ids import IdOwner
from chatledger.wiring import Parts
from chatledger_services.gateway.http.sse import while_connected
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.headers import HeaderRules


@dataclass(frozen=True, slots=True)
class Upstream:
    """`name` is the provider's, and None for the default one."""

    asked: ClientRequest
    project_name: str
    project: Project
    name: str | None

    @classmethod
    async def of(cls, asked: ClientRequest, project_name: str) -> Self:
        """The provider to which a project's routes send the request's model."""
        project = await asked.parts.projects.get(project_name)
        name = project.provider_for(asked.body.get("model") or project.model)
        return cls(asked, project_name, project, name)

    @property
    def provider(self) -> Provider:
        """Its client."""
        return self.asked.parts.providers.named(self.name)

    @property
    def speaks_api(self) -> bool:
        """Whether it speaks the request's API."""
        return bool(
            self.asked.http.scope["api"].is_spoken_by(self.name, self.asked.parts.providers)
        )

    async def guard(self, references: Collection[str], labels: Collection[str] = ()) -> None:
        """Refuse `references` that are not the caller's, and `labels` that are another's."""
        owner = IdOwner(self.project_name, self.project, self.asked.http.auth.user)
        await self.asked.parts.issued_ids.require_own(references, owner)
        await self.asked.parts.issued_ids.require_not_anothers(labels, owner)

    def relayed(self, body: Json | bytes | None, *, streams: bool = False) -> ProviderRequest:
        """A request for the path and the query that the client asked for."""
        scope = self.asked.http.scope
        query = (q for q in scope["query_string"].decode().split("&") if q[:8] != "project=")
        return ProviderRequest(
            scope["raw_path"].decode().removeprefix("/v1"),
            body,
            streams,
            "&".join(query),
            self._headers,
            scope["api"].key_header,
            is_relayed=True,
            on_response=self.note_response,
        )

    def translated(self, path: str, body: Json) -> ProviderRequest:
        """A request in another API than the client's, whose answer the ledger must read."""
        streams, note = bool(body.get("stream")), self.note_response
        return ProviderRequest(path, body, streams, headers=self._headers, on_response=note)

    async def pass_on(self, body: bytes | None) -> Response:
        """Relay a request that asks no model to speak. It is no conversation, and not recorded."""
        answer = await while_connected(
            self.asked.http.receive, self.provider.fetch(self.relayed(body))
        )
        return Response(answer, media_type="application/json")

    @property
    def _headers(self) -> dict[str, str]:
        rules: HeaderRules = self.asked.http.scope["header_rules"]
        passing = rules.for_provider(self.asked.http.headers.items(), self.project.forward_headers)
        return dict(self.asked.http.scope["api"].default_headers) | passing

    def note_response(self, headers: Mapping[str, str]) -> None:
        """Keep those of a response's headers that the client is to get."""
        scope = self.asked.http.scope
        scope["provider_headers"] = scope["header_rules"].for_client(headers.items())


async def catalogue(parts: Parts, project_name: str) -> list[Json]:
    """The models that a project reaches, each from the provider to which it would be sent."""
    project = await parts.projects.get(project_name)

    async def models_of(name: str | None) -> list[Json]:
        try:
            listed = await parts.providers.named(name).catalogue()
        except LedgerError:
            if name == project.provider:
                raise
            return []  # One route's provider must not hide the models of all the others.
        return [each for each in listed if project.provider_for(each.get("id")) == name]

    names = dict.fromkeys([project.provider, *project.routes.values()])
    return [each for listed in await asyncio.gather(*map(models_of, names)) for each in listed]

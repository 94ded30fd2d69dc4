"""The providers that the operator has set up. A project names one, and never holds its key."""

from pydantic import SecretStr

from chatledger.domain.projects import Project
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput, Misconfigured
from chatledger.models.local import EchoModel, LocalProvider, Model
from chatledger.models.provider import Provider
from chatledger.settings import OPENAI_URL, Settings

_KNOWN_URLS = {
    "openai": OPENAI_URL,
    "anthropic": "https://api.anthropic.com/v1",
    "dashscope": "https://dashscope.aliyuncs.com/compatible-mode/v1",
    "deepseek": "https://api.deepseek.com/v1",
    "ollama": "http://localhost:11434/v1",
}


class Providers:
    """The providers by name, each built on first use. None names the default one."""

    def __init__(self, settings: Settings, given: Model | None = None) -> None:
        self._settings = settings
        self._built: dict[str | None, Provider] = {}
        if given is not None:
            self._settings = settings.model_copy(
                update={"openai_base_url": None, "openai_api_key": None}
            )
            self._built[None] = LocalProvider(settings, given)

    def named(self, name: str | None) -> Provider:
        """The provider with this name, or else the one at `OPENAI_BASE_URL`."""
        if name not in self._built:
            self._built[name] = _make(self.settings_of(name), named=name is not None)
        return self._built[name]

    def choose(self, project: Project, params: Json) -> tuple[Provider, Json]:
        """A turn's provider, and its request's body without messages. A null removes a param."""
        body: Json = {"model": None, "stream": True, "stream_options": {"include_usage": True}}
        if "stream_options" in project.params:  # Some servers refuse it, in any call.
            body["stream_options"] = project.params["stream_options"]
        body |= params
        body["model"] = model = body["model"] or self.default_model(project)
        provider = self.named(project.provider_for(model))
        if not model:
            raise Misconfigured("no model is named: set CHATLEDGER_MODEL, or the project's `model`")
        return provider, {name: value for name, value in body.items() if value is not None}

    def default_model(self, project: Project) -> str | None:
        """The model for a request that names none."""
        return project.model or self.named(project.provider).name

    def require(self, name: str) -> None:
        """Refuse a name that the operator has not set up."""
        if name not in self._settings.providers:
            names = ", ".join(self._settings.providers) or "none"
            raise InvalidInput(
                f"no provider is named {name[:80]!r} (set up here: {names}): "
                "add it with CHATLEDGER_PROVIDERS__<NAME>__BASE_URL and __API_KEY"
            )

    def settings_of(self, name: str | None) -> Settings:
        """The settings, as they would be if this provider were the default one."""
        if name is None:
            return self._settings
        self.require(name)
        provider = self._settings.providers[name]
        if not (url := provider.base_url or _KNOWN_URLS.get(name)):
            raise Misconfigured(f"CHATLEDGER_PROVIDERS__{name.upper()}__BASE_URL is not set")
        # Nothing is inherited, so the default provider's key can never be sent to another.
        key = provider.api_key or SecretStr("")
        own = {"openai_base_url": url, "openai_api_key": key, "model": provider.model}
        return self._settings.model_copy(update=own | {"provider_api": provider.api})

    async def close(self) -> None:
        """Close their connections."""
        for provider in self._built.values():
            await provider.aclose()


def _make(settings: Settings, *, named: bool) -> Provider:
    if settings.openai_base_url or settings.openai_api_key:
        from chatledger.models.remote import RemoteProvider

        return RemoteProvider(settings, named=named)
    if settings.model == "echo":
        return LocalProvider(settings, EchoModel())
    raise Misconfigured(
        "no model is set up: set OPENAI_API_KEY or OPENAI_BASE_URL, and CHATLEDGER_MODEL "
        "(or CHATLEDGER_MODEL=echo alone, to try things out)"
    )

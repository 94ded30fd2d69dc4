"""The model that a ledger calls, made on first use because the openai SDK is slow to import."""

from chatledger.errors import Misconfigured
from chatledger.models.echo import EchoModel
from chatledger.models.provider import Model
from chatledger.settings import Settings


class Providers:
    """Holds the model that was given, or makes the one that the settings name."""

    def __init__(self, settings: Settings, given: Model | None = None) -> None:
        self._settings = settings
        self._default = given

    def default(self) -> Model:
        """The operator's provider."""
        if self._default is None:
            self._default = self._make()
        return self._default

    async def close(self) -> None:
        """Close its connections."""
        if self._default is not None:
            await self._default.aclose()

    def _make(self) -> Model:
        settings = self._settings
        if settings.openai_base_url or settings.openai_api_key:
            from chatledger.models.openai_model import OpenAIModel

            return OpenAIModel(settings)
        if settings.model == "echo":
            return EchoModel()
        raise Misconfigured(
            "no model is set up: set OPENAI_API_KEY or OPENAI_BASE_URL, and CHATLEDGER_MODEL "
            "(or CHATLEDGER_MODEL=echo alone, to try things out)"
        )

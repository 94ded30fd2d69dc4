"""What a turn needs of a model. `openai_model.OpenAIModel` and `echo.EchoModel` provide it."""

from collections.abc import AsyncGenerator
from typing import Protocol

from chatledger.domain.values import Json


class Model(Protocol):
    """What a turn needs of a model provider."""

    @property
    def name(self) -> str | None:
        """The model to ask for when a turn names none."""

    def stream(self, body: Json, retries: int | None = None) -> AsyncGenerator[Json, None]:
        """Send a chat completion request as it is, and yield the chunks of the answer.

        Ends normally only when the answer is whole, and else raises `ProviderError`. Closing or
        cancelling it closes the upstream connection. `retries` overrides the setting.
        """

    async def catalogue(self) -> list[Json]:
        """The models on offer, as `GET /v1/models` lists them."""

    async def aclose(self) -> None:
        """Release the connections."""

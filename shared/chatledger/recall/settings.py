"""The settings of recall."""

from pydantic import Field, PositiveFloat, ValidationError
from pydantic_settings import BaseSettings

from chatledger.errors import Misconfigured
from chatledger.settings import Settings


class RecallSettings(BaseSettings):
    """docs/recall.md describes each field."""

    model_config = Settings.model_config

    embedder: str | None = Field(default=None, pattern=r"^(local|openai:\S+)$")
    recall_turn_seconds: PositiveFloat = 1


def load_recall_settings() -> RecallSettings:
    """Read the environment."""
    try:
        return RecallSettings()
    except ValidationError as error:
        causes = (f"CHATLEDGER_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise Misconfigured("; ".join(causes)) from None

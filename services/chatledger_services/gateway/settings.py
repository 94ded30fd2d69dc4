"""The settings that only the gateway reads."""

from pydantic import PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings

from chatledger.domain.values import MAX_BYTES
from chatledger.errors import Misconfigured
from chatledger.settings import Settings


class GatewaySettings(BaseSettings):
    """docs/http.md describes each field."""

    model_config = Settings.model_config

    heartbeat_seconds: PositiveFloat = 5
    max_body_bytes: PositiveInt = MAX_BYTES


def load_gateway_settings() -> GatewaySettings:
    """Read the environment."""
    try:
        return GatewaySettings()
    except ValidationError as error:
        first = error.errors()[0]
        raise Misconfigured(f"CHATLEDGER_{str(first['loc'][0]).upper()}: {first['msg']}") from None

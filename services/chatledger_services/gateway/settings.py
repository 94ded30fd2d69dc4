"""The settings that only the gateway reads."""

from pydantic import PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings

from chatledger.domain.values import MAX_BYTES
from chatledger.settings import Settings, read_environment


class GatewaySettings(BaseSettings):
    """docs/http.md and docs/access.md describe each field."""

    model_config = Settings.model_config

    heartbeat_seconds: PositiveFloat = 5
    upload_idle_seconds: PositiveFloat = 30
    max_body_bytes: PositiveInt = MAX_BYTES
    user_body_bytes: PositiveInt = 8 * 2**20

    cors_origins: str = ""
    open_registration: bool = False
    trust_old_backups: bool = False
    user_requests_per_minute: PositiveInt = 1_200
    user_concurrency: PositiveInt = 50
    group_requests_per_minute: PositiveInt = 12_000
    group_concurrency: PositiveInt = 500
    key_requests_per_minute: PositiveInt = 1_200_000
    key_concurrency: PositiveInt = 20_000
    address_logins_per_minute: PositiveInt = 30
    address_visitors_per_hour: PositiveInt = 300
    address_accounts_per_hour: PositiveInt = 10

    @property
    def origins(self) -> list[str]:
        """The sites whose pages may call the API."""
        return [origin.rstrip("/") for origin in self.cors_origins.replace(",", " ").split()]


def load_gateway_settings() -> GatewaySettings:
    """Read the environment."""
    return read_environment(GatewaySettings)

"""How a model call fails, whatever the provider's own way of saying so."""

from chatledger.domain.values import Json
from chatledger.errors import LedgerError


class ProviderError(LedgerError):
    """The model's provider refused the request, failed, or sent something unreadable.

    `status` is the HTTP status it gave or named, `body` its error as `{"error": {"message": ...}}`,
    and `retry_after` the seconds it asked us to wait.
    """

    code = "provider_error"

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        body: Json | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body = body
        self.retry_after = retry_after


class ProviderTimeout(ProviderError):
    """The model did not start in time, or fell silent."""


class ProviderDisconnected(ProviderError):
    """The connection could not be made, or ended before the answer did."""

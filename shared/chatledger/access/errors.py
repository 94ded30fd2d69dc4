"""The ways in which a caller is turned away."""

import math

from chatledger.errors import LedgerError


class Unauthorized(LedgerError):
    """The request carries no credential that is valid."""

    code = "unauthorized"


class Forbidden(LedgerError):
    """The credential does not allow this. It says nothing of whether the thing exists."""

    code = "forbidden"


class RateLimited(LedgerError):
    """The caller has used up an allowance."""

    code = "rate_limited"

    def __init__(self, what: str, seconds: float) -> None:
        self.retry_after = math.ceil(seconds)
        super().__init__(f"too many {what}: try again in {self.retry_after} s")

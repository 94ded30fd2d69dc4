"""When a failed request is worth sending again, and after how long."""

import math
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from chatledger.models.errors import ProviderDisconnected, ProviderError

FIRST_DELAY_SECONDS = 0.5
MAX_DOUBLINGS = 4


def retry_delay(error: ProviderError, retries_taken: int) -> float:
    """Seconds to wait before the next try; infinite if trying again cannot help."""
    status = error.status or 0
    if not (isinstance(error, ProviderDisconnected) or status in (408, 429) or status >= 500):
        return math.inf
    if error.retry_after is not None:
        return error.retry_after
    return FIRST_DELAY_SECONDS * 2.0 ** min(retries_taken, MAX_DOUBLINGS) * random.uniform(0.5, 1)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that a response asks for: in milliseconds (Azure), in seconds, or as a date."""
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0.0)
    return None

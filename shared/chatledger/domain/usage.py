"""Reading token counts out of a provider's `usage`, which is stored as it came."""

from chatledger.domain.values import Json

_PLAUSIBLE = range(2**40)


def token_counts(usage: Json) -> dict[str, int]:
    """Those of `prompt_tokens`, `completion_tokens` and `cached_tokens` that it states."""
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    cached = details.get("cached_tokens") if isinstance(details, dict) else None
    counts = {
        "prompt_tokens": usage.get("prompt_tokens", usage.get("input_tokens")),
        "completion_tokens": usage.get("completion_tokens", usage.get("output_tokens")),
        "cached_tokens": usage.get("prompt_cache_hit_tokens") if cached is None else cached,
    }
    return {name: n for name, n in counts.items() if type(n) is int and n in _PLAUSIBLE}

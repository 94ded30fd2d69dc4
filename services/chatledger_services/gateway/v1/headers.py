"""The headers that pass between a client and its provider.

All others stop at the gateway, since an operator's own proxy adds tokens and personal data.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache
from typing import Self

from chatledger.domain.projects import NEVER_FORWARDED

Pairs = Iterable[tuple[str, str]]
Names = tuple[str, ...]

_FORWARDED = ("user-agent", "trace*", "*session[-_]id", "*thread-id", "*request-id", "*trace-id")
_RETURNED = ("*request-id", "x-ratelimit-*", "x-should-retry", "retry-after", "retry-after-ms")


@dataclass(frozen=True, slots=True)
class HeaderRules:
    """Names in lower case, where `*` matches any text."""

    forwarded: Names = ()
    """These go to the provider."""
    of_accounts: Names = ()
    """These choose an account under the operator's key, and go only if the operator names them."""
    returned: Names = ()
    """These come back from the provider."""

    @classmethod
    def of_all(cls, each: Iterable[Self]) -> Self:
        """The rules of several APIs together, with those that hold for any."""
        rules = [cls(_FORWARDED, (), _RETURNED), *each]
        return cls(
            tuple(name for one in rules for name in one.forwarded),
            tuple(name for one in rules for name in one.of_accounts),
            tuple(name for one in rules for name in one.returned),
        )

    def for_provider(self, received: Pairs, named: Sequence[str]) -> dict[str, str]:
        """A request's headers that pass. The operator has `named` some more."""
        family, account, extra = map(_any_of, (self.forwarded, self.of_accounts, tuple(named)))
        return _joined(
            (name, value)
            for name, value in received
            if extra.match(name) or (family.match(name) and not account.match(name))
            if not NEVER_FORWARDED.fullmatch(name)
        )

    def for_client(self, received: Pairs) -> dict[str, str]:
        """A response's headers that pass."""
        returned = _any_of(self.returned)
        return _joined(pair for pair in received if returned.match(pair[0]))


@lru_cache(maxsize=1024)
def _any_of(names: Names) -> re.Pattern[str]:
    return re.compile("|".join(translate(name.lower()) for name in names) or "(?!)")


def _joined(pairs: Pairs) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in pairs:
        if value and value.isascii() and value.isprintable():
            headers[name] = f"{headers[name]},{value}" if name in headers else value
    return headers

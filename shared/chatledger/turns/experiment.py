"""Finding by experiment what a provider refuses in a request that the ledger has built.

Providers refuse the same input with any status and in any words, and use the same ones for an
outage. So those only suggest what to try first, and requests with less in them decide.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter

from chatledger.domain.commands.refusals import Lesson, Refused, with_media
from chatledger.domain.prompt.requests import Request
from chatledger.domain.prompt.tool_pairing import Step
from chatledger.models.errors import ProviderError

_MOST_PROBES = 12
_SPARED = 3
"""The probes that a search leaves: one for its result, and two to confirm that."""
_MOST_TOGETHER = 8
"""How many steps may be blamed together, when no probe is left to tell them apart."""
_LEAST_TOKENS = 1000
"""A tool's result that must be cut shorter than this is not refused for its length."""


@dataclass(slots=True)
class Experiment:
    """One turn's probes. `probe` records and sends a request, and raises if it is not answered."""

    refused: Refused
    error: ProviderError
    probe: Callable[[Request], Awaitable[None]]
    _left: int = _MOST_PROBES
    _cleared: list[Step] = field(default_factory=list)
    _largest: tuple[int, Sequence[Step]] = (0, ())
    """The tokens and the earlier steps of the largest probe that was answered."""

    async def run(self) -> Lesson | None:
        """What to leave out, or None if the request's messages are not shown to be the cause."""
        original, minimal = self.refused.request, self.refused.with_only([])
        with suppress(ProviderError):  # A probe that is late or told to wait proves nothing.
            if self.error.is_passing or not await self._passes(minimal):
                return None
            if await self._passes(original):
                return None
            lesson = await (self._in_history() if await self._takes([]) else self._in_newest())
            # A provider that fails now and then seldom does so for one request, time after time.
            for _ in range(min(self._left - 1, 3)):
                if await self._passes(original):
                    return None
            return lesson if await self._passes(minimal) else None  # Or an outage has begun.
        return None

    async def _in_newest(self) -> Lesson:
        """A question is never changed. A tool's result may lose its attachments, or be cut."""
        refused, guesses = self.refused, []
        if results := refused.newest[1:]:
            guesses = [Lesson(media=ids)] if (ids := with_media(results)) else []
            tokens = refused.with_only([refused.newest]).tokens or 0
            limits = [refused.within(self.error.context_limit), *(tokens >> n for n in range(1, 6))]
            guesses += [Lesson(tokens=n) for n in limits if n and _LEAST_TOKENS <= n < tokens]
        lesson = await self._first_to_pass(guesses)
        return lesson or Lesson(refused.to_blame([refused.newest]), ends_turn=True)

    async def _in_history(self) -> Lesson:
        """Try the likely causes, and then search the earlier steps."""
        refused = self.refused
        likely, guess = refused.likely_causes()
        guesses = [guess] if likely and not await self._takes(likely) else []
        guesses += [Lesson(tokens=n)] if (n := refused.within(self.error.context_limit)) else []
        guesses += [Lesson()] if refused.prompt.quotes else []
        return await self._first_to_pass(guesses) or await self._search()

    async def _search(self) -> Lesson:
        """If the probes run out, the turn gets what has passed, and the next one searches on."""
        refused, lesson, suspects = self.refused, Lesson(), self.refused.earlier
        while suspects and self._left >= _SPARED:
            guilty = await self._narrow(suspects)
            ids = refused.to_blame(guilty)
            if len(guilty) == 1:
                lesson = lesson._replace(refused=lesson.refused + ids)
            elif guilty:
                lesson = lesson._replace(doubted=ids)
            else:
                lesson = lesson._replace(tokens=self._largest[0])
            if await self._passes(refused.changed(lesson)):
                if 1 < len(guilty) <= _MOST_TOGETHER and not lesson.refused:
                    return lesson._replace(refused=ids, doubted=())
                break
            suspects = [step for step in suspects if step not in [*guilty, *self._cleared]]
        else:
            lesson = Lesson(lesson.refused, doubted=refused.all_but(self._largest[1]))
        if lesson.refused or lesson.tokens:
            return lesson
        return lesson._replace(tokens=(refused.request.tokens or 0) // 2)  # Less to search.

    async def _narrow(self, suspects: Sequence[Step]) -> Sequence[Step]:
        """Halve steps that fail together. None are left if both halves pass: it is the length."""
        while len(suspects) > 1 and self._left > _SPARED:
            older, newer = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            tokens = self.refused.with_only([*suspects, self.refused.newest]).tokens or 0
            if not await self._takes(newer):
                suspects = newer
            elif tokens <= self._largest[0]:  # As much has passed, so it is not the length.
                suspects = older
            elif self._left > _SPARED:
                suspects = [] if await self._takes(older) else older
        return suspects

    async def _first_to_pass(self, guesses: Sequence[Lesson]) -> Lesson | None:
        for guess in guesses:
            if self._left >= _SPARED and await self._passes(self.refused.changed(guess)):
                return guess
        return None

    async def _takes(self, steps: Sequence[Step]) -> bool:
        """Whether the provider answers these earlier steps, followed by the newest."""
        request = self.refused.with_only([*steps, self.refused.newest])
        if passed := await self._passes(request):
            self._cleared += steps
            self._largest = max(self._largest, (request.tokens or 0, steps), key=itemgetter(0))
        return passed

    async def _passes(self, request: Request) -> bool:
        self._left -= 1
        try:
            await self.probe(request)
        except ProviderError as error:
            if error.is_passing:
                raise
            return False
        return True

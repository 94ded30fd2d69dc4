"""Finding by experiment what a provider refuses in a request that the ledger has built.

Providers refuse the same input with any status and in any words, and use the same ones for an
outage. So those only suggest what to try first, and requests with less in them decide.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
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
    _largest: tuple[int, Sequence[Step]] = (0, ())
    """The tokens and the earlier steps of the largest probe that was answered."""

    async def run(self) -> Lesson | None:
        """What to leave out, or None if the request's messages are not shown to be the cause."""
        original, minimal = self.refused.request, self.refused.with_only([])
        if self.error.is_passing:
            return None
        with suppress(ProviderError):  # A probe that is late or told to wait proves nothing.
            takes_unseen = await self._takes(unseen := self.refused.unseen)
            if not (takes_unseen or await self._passes(minimal)) or await self._passes(original):
                return None
            if takes_unseen or (unseen and await self._takes([])):
                suspects = self.refused.earlier if takes_unseen else unseen
                lesson = await self._guess() or await self._search(suspects)
            else:
                lesson = await self._in_newest()
            # A provider that fails now and then seldom does so for one request, time after time.
            for _ in range(min(self._left - 1, 3)):
                if await self._passes(original):
                    return None
            if await self._passes(minimal):  # Or an outage has begun.
                return lesson._replace(lapses=not self.error.blames_request)
        return None

    async def _in_newest(self) -> Lesson:
        """A question is never changed. A tool's result may lose its attachments, or be cut."""
        refused, guesses = self.refused, []
        if results := refused.newest[1:]:
            guesses = [Lesson(media=ids)] if (ids := with_media(results)) else []
            tokens = self._tokens([])
            limits = [refused.within(self.error.context_limit), *(tokens >> n for n in range(1, 6))]
            guesses += [Lesson(tokens=n) for n in limits if n and _LEAST_TOKENS <= n < tokens]
        lesson = await self._first_to_pass(guesses)
        return lesson or Lesson(refused.to_blame([refused.newest]), ends_turn=True)

    async def _guess(self) -> Lesson | None:
        """Try the likely causes: attachments, a limit that the provider states, recalled text."""
        refused = self.refused
        likely, guess = refused.likely_causes()
        guesses = [guess] if likely and not await self._takes(likely) else []
        if limit := refused.within(self.error.context_limit):
            # A limit would also shut out a refused message, so parts well over it must fail too.
            over = [half for half in _halves(refused.earlier) if self._tokens(half) > 2 * limit]
            if not any([await self._takes(half) for half in over]):
                guesses.append(Lesson(tokens=limit))
        guesses += [Lesson()] if refused.prompt.quotes else []
        return await self._first_to_pass(guesses)

    async def _search(self, suspects: Sequence[Step]) -> Lesson:
        """Find the cause among earlier steps. If the probes run out, the next turn searches on."""
        refused, lesson, rest = self.refused, Lesson(), self.refused.earlier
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
            suspects = rest = [step for step in rest if step not in guilty]
        else:
            lesson = Lesson(lesson.refused, doubted=refused.all_but(self._largest[1]))
        if lesson.refused or lesson.tokens:
            return lesson
        return lesson._replace(tokens=(refused.request.tokens or 0) // 2)  # Less to search.

    async def _narrow(self, suspects: Sequence[Step]) -> Sequence[Step]:
        """Halve steps that fail together. None are left if both halves pass: it is the length."""
        while len(suspects) > 1 and self._left > _SPARED:
            older, newer = _halves(suspects)
            if not await self._takes(newer):
                suspects = newer
            elif self._left > _SPARED and (len(older) == 1 or self._may_be_long(suspects)):
                suspects = [] if await self._takes(older) else older
            elif not self._may_be_long(suspects):
                suspects = older
        return suspects

    async def _first_to_pass(self, guesses: Sequence[Lesson]) -> Lesson | None:
        for guess in guesses:
            if self._left >= _SPARED and await self._passes(self.refused.changed(guess)):
                return guess
        return None

    def _may_be_long(self, steps: Sequence[Step]) -> bool:
        """Whether their length may be the cause, since nothing as long has been answered."""
        return self._tokens(steps) > self._largest[0]

    def _tokens(self, steps: Sequence[Step]) -> int:
        return self.refused.with_only([*steps, self.refused.newest]).tokens or 0

    async def _takes(self, steps: Sequence[Step]) -> bool:
        """Whether the provider answers these earlier steps, followed by the newest."""
        request = self.refused.with_only([*steps, self.refused.newest])
        if passed := await self._passes(request):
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


def _halves(steps: Sequence[Step]) -> tuple[Sequence[Step], Sequence[Step]]:
    return steps[: len(steps) // 2], steps[len(steps) // 2 :]

"""Every target. One bounds the ratio of a figure that has a comparison, and else its value."""

from dataclasses import dataclass

from benchmarks.figures import Figure


@dataclass(frozen=True)
class Target:
    bound: float
    is_floor: bool

    def shortfall(self, figure: Figure) -> float:
        """How far the figure is on the wrong side, as a share of the bound. 0 if it is met."""
        value = figure.ours if figure.ratio is None else figure.ratio
        gap = self.bound - value if self.is_floor else value - self.bound
        return max(0, gap / self.bound)


def at_least(bound: float) -> Target:
    return Target(bound, is_floor=True)


def at_most(bound: float) -> Target:
    return Target(bound, is_floor=False)


TARGETS = {
    "turns": at_least(2),
    "proxy.chunks": at_least(2),
    "proxy.first_token": at_most(0.5),
    "ways.http": at_most(3.5),
    "pacing.cpu": at_most(0.5),
    "pacing.first_token": at_most(0.5),
    "pacing.delay": at_most(150),
    "rebuild": at_least(0.5),
    "scale": at_most(2),
    "scale.cold": at_most(1.5),
    "attachments": at_most(1.5),
    "pages": at_most(2),
    "settled": at_most(2),
    "import": at_least(1),
    "bytes": at_most(0.5),
    "bytes.answer": at_most(2),
    "bytes.turn": at_most(3),
    "startup.help": at_most(0.3),
    "startup.up": at_most(3),
    "million.rate": at_least(10_000),
    "million.memory": at_most(300),
    "memory.window": at_most(1),
    "memory.recall": at_most(50),
    "recall.misses": at_most(0.5),
    "erasure.one": at_most(5),
    "erasure.user": at_most(60),
    "erasure.unreadable": at_most(1),
    "search": at_most(100),
    "responses.answer": at_most(1.2),
    "responses.step": at_most(1.2),
    "footprint": at_most(400),
    "soak.growth": at_most(10),
    "streams.complete": at_least(100),
    "streams.cancel": at_most(200),
}

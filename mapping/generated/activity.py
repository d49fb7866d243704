"""When the cycle model has each engine at work."""

from contextlib import suppress
from typing import Any, NamedTuple

from gridfold.arch import timing
from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.mapping.generated.plan import Plan
from gridfold.mapping.generated.timeline import State, end_cycles
from gridfold.mapping.generated.walk import _Walk


class Activity(NamedTuple):
    """Spans of (`load`, `compute` or `store`, start, end). They are complete up to `cycles`."""

    spans: list[tuple[str, int, int]]
    cycles: int


def activity(plan: Plan, most_steps: int) -> Activity:
    """Of the whole layer, or of its first `most_steps` blocks."""
    walk = _EveryStep(plan, most_steps)
    with suppress(_Enough):
        cycles = walk.run().cycles
        walk.collect(walk.now)
        return Activity(walk.spans, cycles)
    return Activity(walk.spans, walk.now)


class _Enough(Exception):
    pass


class _EveryStep(_Walk):
    """A walk that skips nothing."""

    def __init__(self, plan: Plan, most_steps: int) -> None:
        super().__init__(plan, trace=False)
        self.most_steps = most_steps
        self.log = self.timeline.log = []
        fetch = timing.START_TO_FETCH + self.timeline.to_data
        self.spans = [("load", fetch, fetch + DESCRIPTOR_BYTES // plan.hw.bus_bytes)]

    @property
    def now(self) -> int:
        return self.sums[0] - end_cycles(self.plan.hw)

    def collect(self, origin: int) -> None:
        self.spans += [(engine, origin + int(start), origin + int(end)) for engine, start, end in self.log]
        self.log.clear()

    def nest(self, *place: Any, **named: Any) -> State:
        if self.sums[-1] >= self.most_steps:
            raise _Enough
        self.known.clear()
        origin, state = self.now, super().nest(*place, **named)
        self.collect(origin)
        return state

    def skip(self, *_: Any, **__: Any) -> None:
        return None

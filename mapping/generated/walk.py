"""Runs a plan's steps through the timeline, skipping whatever repeats, so that any size takes little time."""

from functools import lru_cache
from itertools import pairwise
from math import gcd, inf
from operator import add, sub
from typing import NamedTuple

from gridfold.arch.descriptor import AXES, DESCRIPTOR_BYTES, PIXEL_AXES, REDUCTION_AXES
from gridfold.mapping.generated.passes import block_passes
from gridfold.mapping.generated.plan import Plan, reads_filters
from gridfold.mapping.generated.timeline import (
    State,
    Step,
    Timeline,
    end_cycles,
    parameter_beats,
    slice_cycles,
    start_cycles,
)
from gridfold.mapping.generated.volume import Placement, ceil_div

# Where the blocks of a, b and c start within a beat.
_Offsets = tuple[int, ...]


class Totals(NamedTuple):
    cycles: int
    compute_cycles: int
    read_beats: int
    write_beats: int


class _Trip(NamedTuple):
    """All that a step takes from its place along one axis, but for its addresses."""

    first: bool
    last: bool
    # Along rows and cols, where the windows lie. Along a padded kernel, the block's first tap.
    place: Placement | None = None
    tap: int = 0


@lru_cache(maxsize=1 << 16)
def beats(bus: int, offset: int, segment: int, *loops: tuple[int, int]) -> int:
    """The beats that carry `segment` bytes at `offset`, repeated by each (count, pitch) of `loops`."""
    if not loops:
        return ceil_div(offset + segment, bus)
    (count, pitch), period = loops[0], bus // gcd(bus, loops[0][1])
    return sum(
        ceil_div(count - phase, period) * beats(bus, (offset + phase * pitch) % bus, segment, *loops[1:])
        for phase in range(min(count, period))
    )


def walk(plan: Plan) -> Totals:
    return _Walk(plan, trace=True).run()


def cycles_within(plan: Plan, limit: float, least_beats: float) -> float:
    """The plan's cycles, or inf as soon as they must pass `limit`. It moves `least_beats` or more."""
    try:
        return _Walk(plan, trace=False, limit=limit, least_beats=least_beats).run().cycles
    except _PastLimit:
        return inf


def feeder_cycles(plan: Plan) -> int:
    per_kernel_block = sum(
        block_passes(plan, rows, cols, filters, channels, False).cycles * i * j * k
        for rows, cols, i in plan.pixel_blocks
        for filters, j in plan.blocks("filters")
        for channels, k in plan.blocks("channels")
    )
    return plan.trips["groups"] * plan.depth_trips // plan.trips["channels"] * per_kernel_block


class _PastLimit(Exception):
    pass


class _Walk:
    def __init__(self, plan: Plan, *, trace: bool, limit: float = inf, least_beats: float = 0) -> None:
        self.plan, self.trace, self.bus = plan, trace, plan.hw.bus_bytes
        classes = ("filters", *PIXEL_AXES) if plan.schedule.filters_outer else (*PIXEL_AXES, "filters")
        self.runs = {axis: _runs(plan, axis) for axis in AXES}
        self.order = [axis for axis in ("groups", *classes, *REDUCTION_AXES) if plan.trips[axis] > 1]
        self.only_trips = {axis: self.runs[axis][0][0] for axis in AXES if axis not in self.order}
        self.timeline = Timeline(plan.hw, plan.schedule.flow, plan.volume.setting.post)
        self.steps: dict[tuple, Step] = {}
        self.known: dict[tuple, tuple[list[int], State]] = {}
        # The fields of `Totals`, the feeder's cycles and the steps, over all that are issued so far.
        self.sums = [start_cycles(plan.hw) + end_cycles(plan.hw), 0, 0, 0, 0, 0]
        # How long the bus and the feeder can each be idle within the limit.
        self.bus_slack, self.feeder_slack = limit - least_beats, limit - feeder_cycles(plan)

    def run(self) -> Totals:
        plan, volume = self.plan, self.plan.volume
        slots, (_, row, pixel) = plan.slots(plan.schedule.split), plan.a_pitches
        empty = State(slots["a"], slots["b"], rooms=(0,) if plan.whole_accumulator else (0, 0))
        starts = (
            volume.a.offset * plan.element - volume.y.pad * row - volume.x.pad * pixel,
            volume.setting.b.offset * plan.element if volume.setting.b else 0,
            volume.c.offset * plan.result_element,
        )
        state = self.nest((), tuple(start % self.bus for start in starts), empty)
        last_cycles, last_compute, _ = self.timeline.advance(state, None)
        cycles, compute, reads, writes, *_ = self.sums
        return Totals(
            cycles + last_cycles, compute + last_compute, reads + DESCRIPTOR_BYTES // self.bus, writes
        )

    def nest(self, trips: tuple[_Trip, ...], offsets: _Offsets, state: State) -> State:
        """Run the loops inside `trips`."""
        place = (trips, offsets)
        if len(trips) == len(self.order):
            if not (step := self.steps.get(place)):
                by_axis = self.only_trips | dict(zip(self.order, trips, strict=True))
                step = self.steps[place] = _step(self.plan, by_axis, offsets, self.trace)
            cycles, compute, state = self.timeline.advance(state, step)
            added = [
                cycles,
                compute,
                step.a_beats + step.b_beats + step.parameter_beats + step.residual_beats,
                step.write_beats,
                step.passes.cycles,
                1,
            ]
        elif known := self.known.get((place, state)):
            added, state = known
        else:
            before, after = self.sums, self.loop(trips, offsets, state)
            self.known[place, state] = (list(map(sub, self.sums, before)), after)
            return after
        cycles, _, reads, writes, fed, _ = self.sums = list(map(add, self.sums, added))
        if cycles + state.feeder - fed > self.feeder_slack:
            raise _PastLimit
        if cycles + state.bus - reads - writes + state.unwritten > self.bus_slack:
            raise _PastLimit
        return state

    def loop(self, trips: tuple[_Trip, ...], offsets: _Offsets, state: State) -> State:
        axis, bus = self.order[len(trips)], self.bus
        moves = [
            steps.get(axis, 0) % bus for steps in (self.plan.a_steps, self.plan.b_steps, self.plan.c_steps)
        ]
        for trip, left in self.runs[axis]:
            inner, seen = (*trips, trip), {}
            while left:
                # Free slots are left out: a ring that fills or empties evenly repeats too.
                key = (offsets, state[2:])
                then, seen[key] = seen.get(key), (left, self.sums, state)
                if then and (skipped := self.skip(*then, left, state)):
                    left, state = skipped
                    seen.clear()
                    continue
                state = self.nest(inner, offsets, state)
                left -= 1
                if any(moves):
                    offsets = tuple(
                        [(offset + move) % bus for offset, move in zip(offsets, moves, strict=True)]
                    )
        return state

    def skip(
        self, then_left: int, then_sums: list[int], then: State, left: int, state: State
    ) -> tuple[int, State] | None:
        """Repeat the trips since `then` while they would run alike. Gives the trips left, and the state."""
        period, steps = then_left - left, self.sums[-1] - then_sums[-1]
        repeats, gains = left // period, (state.free_a - then.free_a, state.free_b - then.free_b)
        for free, gain in zip(state[:2], gains, strict=True):
            # With a slot in hand for every step, how many more there are changes nothing.
            if gain and min(free, free - gain) < steps:
                return None
            if gain < 0:
                repeats = min(repeats, (free - steps) // -gain)
        if not repeats:
            return None
        self.sums = [now + (now - old) * repeats for now, old in zip(self.sums, then_sums, strict=True)]
        free_a, free_b = state.free_a + gains[0] * repeats, state.free_b + gains[1] * repeats
        return left - period * repeats, state._replace(free_a=free_a, free_b=free_b)


def _runs(plan: Plan, axis: str) -> list[tuple[_Trip, int]]:
    """The trips of one loop, as runs of (trip, count)."""
    volume, trips, size = plan.volume, plan.trips[axis], plan.sizes[axis][0]
    window = volume.y if axis.endswith("rows") else volume.x
    alike: list[tuple[Placement | None, int, int]] = [(None, 0, trips)]
    if axis in ("rows", "cols"):
        alike = [(place, 0, count) for place, count in window.placements(size)]
    elif axis.startswith("kernel") and window.padded:
        alike = [(None, tap, 1) for tap in range(0, window.kernel, size)]
    runs, start = [], 0
    for place, tap, count in alike:
        cuts = sorted({start, start + count} | {cut for cut in (1, trips - 1) if start < cut < start + count})
        runs += [(_Trip(begin == 0, end == trips, place, tap), end - begin) for begin, end in pairwise(cuts)]
        start += count
    return runs


def _step(plan: Plan, trips: dict[str, _Trip], offsets: _Offsets, trace: bool) -> Step:
    volume, schedule, block, bus = plan.volume, plan.schedule, plan.block, plan.hw.bus_bytes
    _, images, rows, cols, filters, _, _, channels = (plan.sizes[axis][trips[axis].last] for axis in AXES)
    over_pixels, reduction = [trips[axis] for axis in PIXEL_AXES], [trips[axis] for axis in REDUCTION_AXES]
    takes_a = not schedule.hold_a or trips["filters"].first
    takes_b = not schedule.hold_b or all(trip.first for trip in over_pixels)
    closes_sums = all(trip.last for trip in reduction)

    a_offset, b_offset, c_offset = offsets

    def block_beats(
        offset: int, piece: int, contiguous: bool, *loops: tuple[int, int], bus: int = bus
    ) -> int:
        if contiguous:
            piece, loops = piece * loops[-1][0], loops[:-1]
        return beats(bus, offset % bus, piece, *[(count, pitch % bus) for count, pitch in loops if count > 1])

    a_beats = b_beats = parameters = write_beats = posting = 0
    if takes_a:
        y_place, x_place = trips["rows"].place, trips["cols"].place
        assert y_place and x_place
        top, height = volume.y.clip(y_place, trips["kernel_rows"].tap, block.kernel_rows, plan.y_spacing)
        left, width = volume.x.clip(x_place, trips["kernel_cols"].tap, block.kernel_cols, plan.x_spacing)
        image, row, pixel = plan.a_pitches
        loops = (images, image), (height, row * plan.y_spacing), (width, pixel * plan.x_spacing)
        if height and width:
            a_beats = block_beats(
                a_offset + top * row + left * pixel,
                (filters if volume.depthwise else channels) * plan.element,
                plan.a_is_contiguous,
                *loops,
            )
    if takes_b and volume.setting.b:
        count, length = (filters, channels) if reads_filters(plan.hw, schedule.flow) else (channels, filters)
        b_beats = block_beats(b_offset, length * plan.element, False, (count, plan.b_row_pitch))
    elif takes_b:
        b_beats = ceil_div(plan.taps * channels * filters * plan.element, bus)
    if closes_sums:
        results = [plan.results[axis][trips[axis].last] for axis in PIXEL_AXES]
        output = (
            c_offset,
            filters * plan.result_element,
            plan.c_is_contiguous,
            *zip(results, plan.c_pitches, strict=True),
        )
        write_beats = block_beats(*output)
        if volume.setting.post:
            slices = block_beats(*output, bus=plan.hw.post_width * plan.element)
            parameters = parameter_beats(plan.hw, filters)
            posting = slices * slice_cycles(volume, plan.hw)
    return Step(
        a_beats=a_beats,
        b_beats=b_beats,
        takes_a=takes_a,
        takes_b=takes_b,
        frees_a=not schedule.hold_a or trips["filters"].last,
        frees_b=not schedule.hold_b or all(trip.last for trip in over_pixels),
        opens_sums=all(trip.first for trip in reduction),
        parameter_beats=parameters,
        residual_beats=write_beats * volume.setting.residual,
        write_beats=write_beats,
        posting=posting,
        passes=block_passes(plan, images * rows, cols, filters, channels, trace),
    )

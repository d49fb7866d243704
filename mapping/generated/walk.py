"""Runs a plan's steps through the timeline, skipping whatever repeats, so that any size takes little time."""

from functools import cache, lru_cache
from math import gcd
from typing import NamedTuple

from gridfold.arch.descriptor import AXES, DESCRIPTOR_BYTES, PIXEL_AXES, REDUCTION_AXES
from gridfold.mapping.generated.passes import block_passes
from gridfold.mapping.generated.plan import SUM_BYTES, Plan
from gridfold.mapping.generated.timeline import State, Step, Timeline, end_cycles, start_cycles
from gridfold.mapping.generated.volume import Placement, ceil_div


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


def walk(plan: Plan, *, trace: bool = True) -> Totals:
    """Without `trace` this is quicker, and leaves `compute_cycles` at 0."""
    hw, schedule, bus = plan.hw, plan.schedule, plan.hw.bus_bytes
    classes = ("filters", *PIXEL_AXES) if schedule.filters_outer else (*PIXEL_AXES, "filters")
    runs = {axis: _runs(plan, axis) for axis in AXES}
    order = [axis for axis in ("groups", *classes, *REDUCTION_AXES) if plan.trips[axis] > 1]
    only_trips = {axis: runs[axis][0][0] for axis in AXES if axis not in order}
    timeline = Timeline(hw, output_stationary=schedule.dataflow == "os")

    @cache
    def step(trips: tuple[_Trip, ...], a_offset: int, c_offset: int) -> Step:
        return _step(plan, only_trips | dict(zip(order, trips, strict=True)), a_offset, c_offset, trace)

    @cache
    def nest(trips: tuple[_Trip, ...], a_offset: int, c_offset: int, state: State) -> tuple[Totals, State]:
        """The loops inside `trips`. Offsets are addresses within a beat."""
        if len(trips) == len(order):
            this = step(trips, a_offset, c_offset)
            cycles, compute, state = timeline.advance(state, this)
            return Totals(cycles, compute, this.a_beats + this.b_beats, this.write_beats), state
        axis = order[len(trips)]
        a_step, c_step = plan.a_steps.get(axis, 0), plan.c_steps.get(axis, 0)
        cycles = compute = reads = writes = 0
        for trip, left in runs[axis]:
            inner, seen = (*trips, trip), {}
            while left:
                now = (left, cycles, compute, reads, writes)
                then = seen.setdefault((a_offset, c_offset, state), now) if left > 1 else now
                if 0 < then[0] - left <= left:
                    repeats = left // (then[0] - left)
                    left, cycles, compute, reads, writes = (
                        new + (new - old) * repeats for new, old in zip(now, then, strict=True)
                    )
                    continue
                part, state = nest(inner, a_offset, c_offset, state)
                cycles, compute = cycles + part.cycles, compute + part.compute_cycles
                reads, writes = reads + part.read_beats, writes + part.write_beats
                left, a_offset, c_offset = left - 1, (a_offset + a_step) % bus, (c_offset + c_step) % bus
        return Totals(cycles, compute, reads, writes), state

    slots, (_, row, pixel) = plan.slots(schedule.split), plan.a_pitches
    empty = State(slots["a"], slots["b"], rooms=(0,) if plan.whole_accumulator else (0, 0))
    body, state = nest((), -(plan.volume.y.pad * row + plan.volume.x.pad * pixel) % bus, 0, empty)
    cycles, compute, _ = timeline.advance(state, None)
    return Totals(
        start_cycles(hw) + body.cycles + cycles + end_cycles(hw),
        body.compute_cycles + compute,
        DESCRIPTOR_BYTES // bus + body.read_beats,
        body.write_beats,
    )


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
        runs += [
            (_Trip(begin == 0, end == trips, place, tap), end - begin)
            for begin, end in zip(cuts, cuts[1:], strict=False)
        ]
        start += count
    return runs


def _step(plan: Plan, trips: dict[str, _Trip], a_offset: int, c_offset: int, trace: bool) -> Step:
    volume, schedule, block, bus = plan.volume, plan.schedule, plan.block, plan.hw.bus_bytes
    _, images, rows, cols, filters, _, _, channels = (plan.sizes[axis][trips[axis].last] for axis in AXES)
    over_pixels, reduction = [trips[axis] for axis in PIXEL_AXES], [trips[axis] for axis in REDUCTION_AXES]
    takes_a = not schedule.hold_a or trips["filters"].first
    takes_b = not schedule.hold_b or all(trip.first for trip in over_pixels)
    closes_sums = all(trip.last for trip in reduction)

    def block_beats(offset: int, piece: int, contiguous: bool, *loops: tuple[int, int]) -> int:
        if contiguous:
            piece, loops = piece * loops[-1][0], loops[:-1]
        return beats(bus, offset % bus, piece, *[(count, pitch % bus) for count, pitch in loops if count > 1])

    a_beats = write_beats = 0
    if takes_a:
        y_place, x_place = trips["rows"].place, trips["cols"].place
        assert y_place and x_place
        top, height = volume.y.clip(y_place, trips["kernel_rows"].tap, block.kernel_rows, plan.y_spacing)
        left, width = volume.x.clip(x_place, trips["kernel_cols"].tap, block.kernel_cols, plan.x_spacing)
        image, row, pixel = plan.a_pitches
        loops = (images, image), (height, row * plan.y_spacing), (width, pixel * plan.x_spacing)
        if height and width:
            a_beats = block_beats(a_offset + top * row + left * pixel, channels, plan.a_is_contiguous, *loops)
    if closes_sums:
        loops = zip((images, rows, cols), plan.c_pitches, strict=True)
        write_beats = block_beats(c_offset, filters * SUM_BYTES, plan.c_is_contiguous, *loops)

    runs, run = block.kernel_rows * plan.runs_across, plan.run_bytes[trips["channels"].last]
    pixels = images * rows * cols
    passes = block_passes(
        schedule.dataflow, schedule.fold, pixels, filters, runs, run, schedule.overlap, trace
    )
    return Step(
        a_beats=a_beats,
        b_beats=ceil_div(plan.taps * channels * filters, bus) if takes_b else 0,
        takes_a=takes_a,
        takes_b=takes_b,
        frees_a=not schedule.hold_a or trips["filters"].last,
        frees_b=not schedule.hold_b or all(trip.last for trip in over_pixels),
        opens_sums=all(trip.first for trip in reduction),
        write_beats=write_beats,
        passes=passes._replace(cycles=passes.cycles + plan.hw.os_chunk) if plan.pauses else passes,
    )

"""How long the array takes over one block, and in which cycles it multiplies."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from gridfold.arch.mavec import Mavec
from gridfold.arch.shell import DEPTHWISE, Flow
from gridfold.arch.systolic import Systolic
from gridfold.mapping.generated import shift
from gridfold.mapping.generated.plan import Fold, Plan


class Stretch(NamedTuple):
    """Passes that hold the feeder for `cycles`. Bit n of `active` is set if some PE multiplies in cycle n.

    The last vector of sums is named `named` cycles from the start. Both can outlast `cycles`.
    """

    cycles: int = 0
    active: int = 0
    named: int = 0

    def then(self, other: "Stretch") -> "Stretch":
        if not other.cycles:
            return self
        active = self.active | other.active << self.cycles
        return Stretch(self.cycles + other.cycles, active, self.cycles + other.named)

    def times(self, count: int) -> "Stretch":
        if not count:
            return Stretch()
        if not self.active:
            return Stretch(self.cycles * count, 0, self.cycles * (count - 1) + self.named)
        half = self.times(count // 2)
        return half.then(half).then(self) if count % 2 else half.then(half)


class Work(NamedTuple):
    """A block whose reduction is `runs` runs of `run` elements, and how the array takes it."""

    flow: Flow
    fold: Fold
    overlap: bool
    trace: bool
    rows: int
    cols: int
    filters: int
    runs: int
    run: int


def pieces(size: int, most: int) -> list[tuple[int, int]]:
    """`size` cut into pieces of `most`, as (piece, count), the short one last."""
    return [(piece, count) for piece, count in ((most, size // most), (size % most, 1)) if piece and count]


@lru_cache(maxsize=1024)
def systolic_passes(hw: Systolic, work: Work) -> Stretch:
    flow, shortest = work.flow, hw.min_pass

    def one_pass(m: int, n: int, k: int, ends_fold: bool) -> Stretch:
        # From the first MAC to the last, as the wavefront crosses the PEs in use.
        span = m + n + k - 2
        reading = max(m, k, n if flow == "is" else 0)
        waits = not work.overlap and (ends_fold or flow != "os")
        named = {"os": k - 1 + m, "is": n}.get(flow, m)
        # Depthwise, m counts reads, and the last wave starts with the last window's first.
        active = (1 << span - (k - 1) * (flow == "dw")) - 1 if work.trace else 0
        return Stretch(max(span if waits else reading, shortest), active, named)

    return _all_passes(work, one_pass)


@lru_cache(maxsize=1024)
def mavec_passes(hw: Mavec, work: Work, taps: int, new_taps: int, tap_cycles: int) -> Stretch:
    def window(reads: int) -> Stretch:
        """It is multicast in the cycle of its last read."""
        cycles = reads * tap_cycles
        return Stretch(cycles, work.trace << cycles - 1, cycles)

    reading = window(taps).then(window(new_taps).times(work.cols - 1)).times(work.rows)
    cycles = (
        max(reading.cycles, hw.min_pass) if work.overlap else reading.cycles + hw.fabric_latency("reserved")
    )

    def one_pass(m: int, n: int, k: int, ends_fold: bool) -> Stretch:
        active = 0
        for weight in range((n if work.flow in DEPTHWISE else 1) * k * work.trace):
            column = weight + (weight // taps if work.flow == "reserved" else 0)
            active |= reading.active << hw.skew(column)
        return Stretch(cycles, active, reading.cycles)

    return _all_passes(work, one_pass)


def _all_passes(work: Work, one_pass: Callable[[int, int, int, bool], Stretch]) -> Stretch:
    fold = work.fold

    def reduction(m: int, n: int) -> Stretch:
        last = (work.run - 1) % fold.depth + 1
        leading = one_pass(m, n, fold.depth, False).times((work.run - last) // fold.depth)
        earlier_runs = leading.then(one_pass(m, n, last, False)).times(work.runs - 1)
        return earlier_runs.then(leading).then(one_pass(m, n, last, True))

    block = Stretch()
    for m, m_count in pieces(work.rows * work.cols, fold.pixels):
        row = Stretch()
        for n, n_count in pieces(work.filters, fold.filters):
            row = row.then(reduction(m, n).times(n_count))
        block = block.then(row.times(m_count))
    return block


def block_passes(plan: Plan, rows: int, cols: int, filters: int, channels: int, trace: bool) -> Stretch:
    """One of the plan's blocks, with `rows` in all its images. Only `trace` fills in `active`."""
    hw, schedule = plan.hw, plan.schedule
    runs, run = plan.runs_down * plan.runs_across, plan.taps_per_run * channels
    work = Work(schedule.flow, schedule.fold, schedule.overlap, trace, rows, cols, filters, runs, run)
    if plan.stack > 1:
        rows += plan.stack - 1
        work = work._replace(rows=rows, fold=work.fold._replace(pixels=rows * cols))
    if isinstance(hw, Mavec):
        window, taps = plan.volume.x, plan.window_taps
        tap_cycles = shift.tap_cycles(schedule.flow, window, taps, plan.fold_rows)
        return mavec_passes(hw, work, taps, shift.new_taps(window, taps), tap_cycles)
    if schedule.flow == "dw":
        reads = shift.row_taps(plan.volume.x, plan.block.kernel_cols, cols)
        work = work._replace(cols=reads, fold=work.fold._replace(pixels=rows * reads))
    passes = systolic_passes(hw, work)
    return passes._replace(cycles=passes.cycles + hw.os_chunk) if plan.pauses else passes

"""The cost of a mapping on generated hardware."""

from collections.abc import Mapping as Table

from gridfold.arch.generated import Generated
from gridfold.arch.shell import LAYOUTS
from gridfold.mapping.cost import Cost
from gridfold.mapping.generated import shift
from gridfold.mapping.generated.accesses import Access, Repeats, access_counts, element_pj, energy_pj
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.generated.plan import Plan
from gridfold.mapping.generated.volume import ceil_div, loaded_inputs
from gridfold.mapping.generated.walk import Totals, walk
from gridfold.mapping.nest import TENSORS, Mapping
from gridfold.workload.shapes import Shape

_KINDS = ("reads", "fills", "updates")


def evaluate(shape: Shape, hw: Generated, mapping: Mapping) -> Cost:
    plan = to_plan(shape, hw, mapping)
    return cost_of(hw, shape.setting.post, plan.macs, plan_counts(plan), walk(plan))


def cost_of(
    hw: Generated,
    post: bool,
    macs: int,
    counts: Table[Access, int],
    totals: Totals,
    stalls: dict[str, int] | None = None,
    gated_macs: int | None = None,
) -> Cost:
    """A cost from predicted or from measured figures: both are priced alike."""
    nested = {
        level: {tensor: {kind: counts.get((level, tensor, kind), 0) for kind in _KINDS} for tensor in TENSORS}
        for level in hw.byte_pj
    }
    prices = element_pj(hw, post)
    return Cost(
        cycles=totals.cycles,
        compute_cycles=totals.compute_cycles,
        energy_pj=energy_pj(hw, post, macs, counts, gated_macs or 0),
        counts=nested,
        energy_by_level={
            level: {tensor: sum(kinds.values()) * prices[level, tensor] for tensor, kinds in tensors.items()}
            for level, tensors in nested.items()
        },
        bus_beats={"read": totals.read_beats, "write": totals.write_beats},
        stalls=stalls or {},
        gated_macs=gated_macs,
    )


def plan_counts(plan: Plan) -> dict[Access, int]:
    return access_counts(plan.volume, plan.hw, plan_repeats(plan))


def plan_repeats(plan: Plan) -> Repeats:
    volume, schedule, block, fold = plan.volume, plan.schedule, plan.block, plan.schedule.fold
    runs = volume.y.kernel * volume.x.kernel // plan.taps_per_run

    def folds(blocks: list[tuple[int, int]], most: int, scale: int = 1) -> int:
        return sum(ceil_div(size * scale, most) * count for size, count in blocks)

    chunks = runs * folds(plan.blocks("channels"), fold.depth, plan.taps_per_run)
    rows = loaded_inputs(volume.y, block.rows, block.kernel_rows)
    down = rows if plan.stack > 1 else shift.real_taps(volume.y, block.rows)
    across, channels = shift.real_reads(volume.x, block.cols, plan.window_taps), volume.channels
    if schedule.flow in LAYOUTS:
        channels = sum(
            shift.channels_read(size, plan.taps_per_run, fold.depth) * count
            for size, count in plan.blocks("channels")
        )
    return Repeats(
        pixels=plan.pixels,
        streamed=plan.streamed,
        stack=plan.stack,
        read_inputs=volume.images * down * across * channels,
        loaded_pixels=volume.images * rows * loaded_inputs(volume.x, block.cols, block.kernel_cols),
        a_visits=1 if schedule.hold_a or volume.depthwise else plan.trips["filters"],
        b_visits=1 if schedule.hold_b else plan.pixel_trips,
        pixel_folds=folds([(rows * cols, count) for rows, cols, count in plan.pixel_blocks], fold.pixels),
        filter_folds=folds(plan.blocks("filters"), fold.filters),
        partial_sums=plan.depth_trips if schedule.flow == "os" else chunks,
        a_stays=int(schedule.flow == "is"),
        b_stays=int(schedule.flow not in ("os", "is")),
        c_stays=int(schedule.flow == "os"),
    )

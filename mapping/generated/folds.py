"""What a MAVeC mapping amounts to in the published terms: folds, occupancy and reuse."""

from gridfold.arch.mavec import Mavec
from gridfold.mapping.generated.model import plan_repeats
from gridfold.mapping.generated.notation import to_plan
from gridfold.mapping.nest import Mapping
from gridfold.workload.shapes import Gemm, Shape


def fold_report(shape: Shape, hw: Mavec, mapping: Mapping) -> dict[str, str | float]:
    """The figures are those of a full fold. A GEMM is one image row of M pixels."""
    plan = to_plan(shape, hw, mapping)
    schedule, repeats = plan.schedule, plan_repeats(plan)
    images, p, q = (1, 1, shape.m) if isinstance(shape, Gemm) else (shape.n, shape.p, shape.q)
    rows = plan.fold_filters * plan.stack
    weights = min(schedule.fold.depth, plan.taps_per_run * plan.block.channels)
    columns = weights + (weights // plan.block.kernel_cols if schedule.flow == "reserved" else 0)
    image_blocks = plan.volume.groups * repeats.partial_sums // plan.stack
    return {
        "layout": mapping.layout or schedule.flow,
        "occupancy": rows * columns / hw.pes,
        "channels_per_fold": weights / plan.taps_per_run,
        "filter_folds": image_blocks * repeats.filter_folds,
        "image_blocks": image_blocks,
        "image_folds": images * p,
        "weight_temporal_reuse": p * q * rows * weights,
        "input_spatial_reuse": q * rows * weights,
        "spatial_parallelism": rows * columns,
        "spatial_reduction": p * q * rows * weights // plan.fold_rows,
    }

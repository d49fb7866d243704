"""The slots of a plan in which a PE does not multiply, by cause."""

from gridfold.arch import timing
from gridfold.arch.generated import Generated
from gridfold.arch.mavec import Mavec
from gridfold.mapping.generated.model import plan_repeats
from gridfold.mapping.generated.passes import block_passes
from gridfold.mapping.generated.plan import Plan
from gridfold.mapping.generated.timeline import Timeline, end_cycles, start_cycles
from gridfold.mapping.generated.walk import feeder_cycles


def placement(hw: Generated, flow: str) -> str:
    """The axes on the array's rows and on its columns, and the one that streams through it."""
    return "nkm" if isinstance(hw, Mavec) else {"os": "mnk", "is": "kmn"}.get(flow, "knm")


def losses(plan: Plan, cycles: int) -> dict[str, int]:
    """`cycles` is the plan's. A wave is what enters the array in a cycle: a MAC for each PE in use."""
    hw, volume, flow = plan.hw, plan.volume, plan.schedule.flow
    repeats = plan_repeats(plan)
    sizes = {"m": plan.streamed, "n": volume.filters * plan.stack, "k": volume.depth}
    folds = {"m": repeats.pixel_folds, "n": repeats.filter_folds, "k": repeats.partial_sums // plan.stack}
    down, across, streamed = placement(hw, flow)
    waves = volume.groups * folds[down] * folds[across] * sizes[streamed]
    in_used_rows = volume.groups * sizes[down] * folds[across] * sizes[streamed] * hw.cols

    feeding = feeder_cycles(plan)
    (rows, cols, _), filters, channels = (
        plan.pixel_blocks[-1],
        plan.sizes["filters"][1],
        plan.sizes["channels"][1],
    )
    last = block_passes(plan, rows, cols, filters, channels, False)
    last_drain = max(last.named + hw.fabric_latency(flow) - last.cycles, 0)
    waiting = cycles - feeding - last_drain
    timeline = Timeline(hw, flow, volume.setting.post)
    first_operand = start_cycles(hw) + timeline.to_data + timing.LOADED_TO_FEED
    last_result = timeline.drain - hw.fabric_latency(flow) + end_cycles(hw)
    latency = min(first_operand + last_result, waiting)
    return {
        "idle_rows": hw.pes * waves - in_used_rows,
        "idle_cols": in_used_rows - plan.macs,
        "between_passes": hw.pes * (feeding - waves),
        "last_drain": hw.pes * last_drain,
        "traffic": hw.pes * (waiting - latency),
        "latency": hw.pes * latency,
    }

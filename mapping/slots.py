"""Where a layer's `PEs × cycles` slots go."""

from collections import Counter
from collections.abc import Iterable

from gridfold.arch.hardware import Hardware
from gridfold.arch.modelled import Modelled
from gridfold.mapping.cost import Solution
from gridfold.workload.shapes import Shape

# Each class of slot, and the causes that make it up.
CLASSES = {
    "useful": ("useful",),
    "edge": ("idle_rows", "idle_cols", "idle_pes", "extra_macs"),
    "fill_drain": ("between_passes", "last_drain"),
    "memory": ("traffic", "latency"),
}

# cause -> slots
Causes = dict[str, int]


def causes_of(shape: Shape, hw: Hardware, solution: Solution, useful: int) -> Causes:
    """They sum to `hw.pes` times the predicted cycles. `useful` is the MACs that the workload asks for."""
    cost = solution.cost
    if isinstance(hw, Modelled):
        working = hw.pes * cost.compute_cycles
        causes = {"idle_pes": working - shape.macs, "traffic": hw.pes * cost.cycles - working}
    else:
        from gridfold.mapping.generated.notation import to_plan
        from gridfold.mapping.generated.slots import losses

        causes = losses(to_plan(shape, hw, solution.mapping), cost.cycles)
    multiplied = hw.pes * cost.cycles - sum(causes.values())
    useful = min(useful, multiplied)  # A fused pool spares the results that no window of it reads.
    return {"useful": useful, "extra_macs": multiplied - useful} | causes


def by_class(causes: Causes) -> dict[str, int]:
    return {name: sum(causes.get(cause, 0) for cause in members) for name, members in CLASSES.items()}


def weighted_sum(layers: Iterable[tuple[int, Causes]]) -> Causes:
    total: Counter[str] = Counter()
    for count, causes in layers:
        total.update({cause: count * slots for cause, slots in causes.items()})
    return dict(total)

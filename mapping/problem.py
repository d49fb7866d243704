"""Picks the space and the cost model that belong to a kind of hardware."""

from msgspec import Struct

from gridfold.arch.hardware import Hardware
from gridfold.arch.modelled import Modelled
from gridfold.arch.systolic import Dataflow
from gridfold.mapping.cost import OBJECTIVES, Cost, Objective
from gridfold.mapping.nest import Mapping
from gridfold.mapping.space import Space
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Shape


class Goal(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What to minimize, and over which mappings."""

    objective: Objective = "edp"
    dataflow: Dataflow | None = None
    overlap: bool = True
    divisors_only: bool = False


def space_of(shape: Shape, hw: Hardware, goal: Goal) -> Space:
    if goal.objective not in OBJECTIVES:
        raise InputError(f"the objective must be one of {', '.join(OBJECTIVES)}; got {goal.objective!r}")
    if isinstance(hw, Modelled):
        if goal.dataflow or not goal.overlap:
            raise InputError(f"dataflow and overlap apply to generated hardware; {hw.name} is model-only")
        from gridfold.mapping.modelled.space import TileSpace

        return TileSpace(shape, hw, goal.objective, goal.divisors_only)
    if goal.divisors_only:
        raise InputError(f"divisors-only applies to model-only hardware; {hw.name} is generated")
    from gridfold.mapping.generated.space import BlockSpace

    return BlockSpace(shape, hw, goal.objective, goal.dataflow, goal.overlap)


def evaluate(shape: Shape, hw: Hardware, mapping: Mapping) -> Cost:
    """The predicted cost of `mapping`. Raises InputError if it is not legal for this shape and hardware."""
    if isinstance(hw, Modelled):
        from gridfold.mapping.modelled import model as modelled

        return modelled.evaluate(shape, hw, mapping)
    from gridfold.mapping.generated import model as generated

    return generated.evaluate(shape, hw, mapping)

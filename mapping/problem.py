"""Picks the space and the cost model that belong to a kind of hardware."""

from msgspec import Struct

from gridfold.arch.generated import Generated
from gridfold.arch.hardware import Hardware
from gridfold.arch.mavec import Mavec
from gridfold.arch.modelled import Modelled
from gridfold.arch.shell import DEPTHWISE, LAYOUTS, Dataflow, Flow, Layout
from gridfold.mapping.cost import OBJECTIVES, Cost, Objective
from gridfold.mapping.nest import Mapping
from gridfold.mapping.space import Space
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Conv, Shape

DEFAULT_LAYOUT: Layout = "packed"


class Goal(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What to minimize, and over which mappings."""

    objective: Objective = "edp"
    dataflow: Dataflow | None = None
    layout: Layout | None = None
    overlap: bool = True
    divisors_only: bool = False

    def require_fit(self, hw: Hardware) -> None:
        if self.objective not in OBJECTIVES:
            raise InputError(f"the objective must be one of {', '.join(OBJECTIVES)}; got {self.objective!r}")
        if isinstance(hw, Modelled):
            if self.dataflow or self.layout or not self.overlap:
                raise InputError(
                    f"dataflow, layout and overlap apply to generated hardware; {hw.name} is model-only"
                )
            return
        if self.divisors_only:
            raise InputError(f"divisors-only applies to model-only hardware; {hw.name} is generated")
        choices = LAYOUTS if isinstance(hw, Mavec) else hw.flows
        for key, flow in (("dataflow", self.dataflow), ("layout", self.layout)):
            if flow and key != hw.flow_key:
                raise InputError(f"{hw.name} has no {key}; it has a {hw.flow_key}: {', '.join(choices)}")
            if flow and flow not in choices:
                raise InputError(
                    f"the {key} must be one of {', '.join(choices)}, which {hw.name} has; got {flow!r}"
                )

    def flows(self, shape: Shape, hw: Generated) -> tuple[Flow, ...]:
        """Those that the search may use. Left free, a depthwise layer takes those that are made for it."""
        from gridfold.mapping.generated.plan import flows_for

        able = flows_for(shape, hw)
        asked = self.dataflow or self.layout
        if not able or asked not in (None, *able):
            reason = "is only for depthwise layers" if asked == "dw" else "cannot read b as it lies in memory"
            raise InputError(f"{asked or hw.name} {reason}")
        if asked:
            return (asked,)
        if "dw" in able:
            return tuple(flow for flow in able if flow in DEPTHWISE)
        if isinstance(hw, Mavec):
            # With one kernel column, the shift is direct already.
            unneeded = ("reserved",) if isinstance(shape, Conv) and shape.s > 1 else ("reserved", "direct")
            return tuple(flow for flow in able if flow not in unneeded)
        return able

    def admits(self, shape: Shape, mapping: Mapping) -> bool:
        return (
            self.dataflow in (None, mapping.dataflow)
            and (mapping.layout is None or mapping.layout == (self.layout or DEFAULT_LAYOUT))
            and not (self.layout and mapping.feed)
            and self.overlap == (mapping.overlap is not False)
            and (not self.divisors_only or mapping.divides(shape))
        )


def space_of(shape: Shape, hw: Hardware, goal: Goal) -> Space:
    goal.require_fit(hw)
    if isinstance(hw, Modelled):
        from gridfold.mapping.modelled.space import TileSpace

        return TileSpace(shape, hw, goal.objective, goal.divisors_only)
    from gridfold.mapping.generated.space import BlockSpace

    return BlockSpace(shape, hw, goal.objective, goal.flows(shape, hw), goal.overlap)


def evaluate(shape: Shape, hw: Hardware, mapping: Mapping) -> Cost:
    """The predicted cost of `mapping`. Raises InputError if it is not legal for this shape and hardware."""
    if isinstance(hw, Modelled):
        from gridfold.mapping.modelled import model as modelled

        return modelled.evaluate(shape, hw, mapping)
    from gridfold.mapping.generated import model as generated

    return generated.evaluate(shape, hw, mapping)

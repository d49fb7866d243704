"""The schedules that the search chooses among, on generated hardware."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import inf
from typing import Any

import numpy as np

from gridfold.arch.generated import Generated
from gridfold.arch.shell import DEPTHWISE, Flow
from gridfold.arch.timing import LOOKAHEAD
from gridfold.mapping.cost import Cost, Objective
from gridfold.mapping.generated import options
from gridfold.mapping.generated.accesses import energy_pj
from gridfold.mapping.generated.bounds import Box, bound_box, bus_beats, is_redundant
from gridfold.mapping.generated.model import plan_counts
from gridfold.mapping.generated.notation import to_mapping
from gridfold.mapping.generated.plan import Block, Plan, Schedule, largest_fold
from gridfold.mapping.generated.timeline import drain_cycles
from gridfold.mapping.generated.volume import MAX_BORDER_STEPS, Volume
from gridfold.mapping.generated.walk import cycles_within
from gridfold.mapping.nest import Mapping
from gridfold.mapping.space import Bounds, Ints, Point, Space
from gridfold.workload.shapes import Shape

# The other measure breaks ties, at this weight once the PEs have put both on one scale.
_TIE_WEIGHT = 1e-9


class BlockSpace(Space):
    """A point is a case, three flags (filters outer, hold a, hold b), and a pixel, filter and channel option.

    Folds fill the array, and the scratchpad's split follows from the blocks.
    """

    def __init__(
        self, shape: Shape, hw: Generated, objective: Objective, flows: Sequence[Flow], overlap: bool
    ) -> None:
        self.shape, self.hw, self.objective, self.overlap = shape, hw, objective, overlap
        self.volume = volume = Volume.of(shape, depthwise=flows[0] in DEPTHWISE)
        self.cases = options.cases(volume, hw, flows)
        self.flows = np.array([case.flow for case in self.cases])
        self.drains = np.array([drain_cycles(hw, case.flow, shape.setting.post) for case in self.cases])
        self.stacks = np.array([case.stack for case in self.cases])
        self.options = [
            options.Options([columns(volume, hw, case) for case in self.cases])
            for columns in (options.pixel_options, options.filter_options, options.channel_options)
        ]

    def roots(self) -> tuple[Ints, Ints]:
        choices = np.array(list(product(range(len(self.cases)), (0, 1), (0, 1), (0, 1)))).T
        lo = np.stack([*choices, *(each.starts[choices[0]] for each in self.options)])
        hi = np.stack([*choices, *(each.ends[choices[0]] - 1 for each in self.options)])
        return lo.astype(np.int64), hi.astype(np.int64)

    def bound(self, lo: Ints, hi: Ints) -> Bounds:
        legal, energy, cycles = bound_box(self.volume, self.hw, self._box(lo, hi), self.overlap)
        return Bounds(np.where(legal, self._value(energy, cycles), inf))

    def exact(self, point: Point, cutoff: float) -> float:
        plan = self._plan(point)
        trips = np.array([plan.pixel_trips, plan.trips["filters"], plan.depth_trips])
        if is_redundant(self.volume, trips == 1, trips > 1, *np.array(point[1:4], bool)) or plan.misfit():
            return inf
        energy = energy_pj(self.hw, self.shape.setting.post, plan.macs, plan_counts(plan))
        corner = np.array(point)[:, None]
        least_beats = np.sum(bus_beats(self.volume, self.hw, self._box(corner, corner))).item()
        per_cycle = self._per_cycle(energy)
        limit = (cutoff - self._value(energy, 0)) / per_cycle + 1 if per_cycle else inf
        cycles = cycles_within(plan, limit, least_beats)
        return inf if cycles == inf else self._value(energy, cycles)

    def mapping(self, point: Point) -> Mapping:
        return to_mapping(self.shape, self._plan(point))

    def value(self, cost: Cost) -> float:
        return self._value(cost.energy_pj, cost.cycles)

    def why_illegal(self) -> str:
        # A block of one MAC always fits the buffers.
        return f"every block that fits the scratchpad meets the padding in over {MAX_BORDER_STEPS:,} ways"

    def _value(self, energy: Any, cycles: Any) -> Any:
        per_energy = {"edp": 0, "energy": 1, "cycles": _TIE_WEIGHT / self.hw.pes}[self.objective]
        return per_energy * energy + self._per_cycle(energy) * cycles

    def _per_cycle(self, energy: Any) -> Any:
        return {"edp": energy, "energy": _TIE_WEIGHT * self.hw.pes, "cycles": 1}[self.objective]

    def _box(self, lo: Ints, hi: Ints) -> Box:
        m, n, k = (
            each.least(low, high) for each, low, high in zip(self.options, lo[4:], hi[4:], strict=True)
        )
        flows, drains, stacks = (each[lo[0]] for each in (self.flows, self.drains, self.stacks))
        return Box(m, n, k, flows == "os", flows == "is", drains, stacks, *(lo[1:4] > 0))

    def _plan(self, point: Point) -> Plan:
        case, (filters_outer, hold_a, hold_b) = self.cases[point[0]], map(bool, point[1:4])
        pixels, filters, channels = (
            each.at(index, name)
            for each, index, name in zip(self.options, point[4:], ("block", "size", "size"), strict=True)
        )
        block = Block._make([*pixels, *filters, case.kernel_rows, case.kernel_cols, *channels])
        schedule = Schedule(
            case.flow, block, largest_fold(self.hw, *case), filters_outer, hold_a, hold_b, 0, self.overlap
        )
        plan = Plan(self.volume, self.hw, schedule)
        plan.schedule = replace(schedule, split=_best_split(plan))
        return plan


def _best_split(plan: Plan) -> int:
    """The split that lets both operands load furthest ahead."""
    hw, volume = plan.hw, plan.volume
    per_group = {"a": plan.pixel_trips, "b": plan.trips["filters"]}
    held = {
        "a": plan.schedule.hold_a or plan.trips["filters"] == 1,
        "b": plan.schedule.hold_b or plan.pixel_trips == 1,
    }
    # An operand whose every block has a slot of its own never waits for one.
    everything = {t: volume.groups * per_group[t] * plan.depth_trips if held[t] else inf for t in "ab"}

    def ahead(split: int) -> list[int]:
        return sorted(
            LOOKAHEAD if slots >= everything[tensor] else min(slots - plan.resident[tensor], LOOKAHEAD)
            for tensor, slots in plan.slots(split).items()
        )

    return max(range(hw.bank_bytes, hw.scratchpad_bytes, hw.bank_bytes), key=ahead)

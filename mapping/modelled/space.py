"""Every mapping of a layer onto model-only hardware, as a space to search."""

import copy
import math

import numpy as np

from gridfold.arch.modelled import Modelled
from gridfold.mapping.cost import Cost, Objective, score
from gridfold.mapping.modelled.axes import GROUPS, axes_of
from gridfold.mapping.modelled.bounds import Least
from gridfold.mapping.modelled.cases import CLASSES, REUSED
from gridfold.mapping.modelled.grid import Grid
from gridfold.mapping.modelled.model import cost_of
from gridfold.mapping.modelled.narrowing import Narrower
from gridfold.mapping.modelled.steering import weights
from gridfold.mapping.modelled.tiling import Tiling, ceil_div
from gridfold.mapping.nest import Loop, Mapping, Tensor
from gridfold.mapping.space import TOLERANCE, Bounds, Ints, Point, Space
from gridfold.workload.shapes import Shape


class TileSpace(Space):
    """A point is a case, then each axis's extent at each tier, as `Grid` lays them out."""

    def __init__(self, shape: Shape, hw: Modelled, objective: Objective, divisors_only: bool) -> None:
        self.shape, self.hw, self.axes, self.divisors_only = shape, hw, axes_of(shape), divisors_only
        self.grid = Grid(self.axes, hw)
        self.narrower = Narrower(self.grid, divisors_only)
        self.objective: Objective = objective
        self.ceiling: tuple[Objective, float] | None = None

    def roots(self) -> tuple[Ints, Ints]:
        cases = self.grid.cases
        chosen = np.arange(0 if self._smallest_tiles().violation() else cases.keep.shape[-1])
        if self.objective == "cycles" and not self.ceiling and len(cases.prices) == 1:
            # With no limit on bandwidth only the split counts, and the first case leaves it the most room.
            chosen = chosen[:1]
        return self.grid.roots(chosen)

    def bound(self, lo: Ints, hi: Ints) -> Bounds:
        grid = self.grid
        boxes = grid.unpack(lo, hi)
        illegal = self.narrower.narrow(boxes)
        lo[1:] = grid.pack(boxes.lo, boxes.class_lo, boxes.free, 1)
        hi[1:] = grid.pack(boxes.hi, boxes.class_hi, boxes.free, 1)
        least = Least(grid, boxes)
        if self.ceiling:
            illegal |= score(self.ceiling[0], least.energy, least.cycles) > self.ceiling[1]
        values = np.where(illegal, math.inf, score(self.objective, least.energy, least.cycles))
        return Bounds(values, weights(least, self.objective, breaking_ties=self.ceiling is not None))

    def exact(self, point: Point, cutoff: float) -> float:
        mapping = self.mapping(point)
        if self.divisors_only and not mapping.divides(self.shape):
            return math.inf
        tiling = Tiling(self.axes, self.hw, mapping)
        if tiling.violation():
            return math.inf
        cost = cost_of(tiling)
        if self.ceiling and score(self.ceiling[0], cost.energy_pj, cost.cycles) > self.ceiling[1]:
            return math.inf
        return self.value(cost)

    def mapping(self, point: Point) -> Mapping:
        hw, sizes, cases, case = self.hw, self.axes.sizes, self.grid.cases, point[0]
        *extents, split = self.grid.extents_at(point)
        walks = [CLASSES[walk] for walk in cases.walk[:, case]]
        turns = dict.fromkeys(sizes, 1)
        loops: list[tuple[str, list[Loop] | dict[str, int]]] = []
        for index, extent in reversed(list(enumerate([sizes, *extents]))):
            if index + 1 == hw.shared_levels:
                loops.append(("spatial", split))
                turns = {axis: turns[axis] * split[axis] for axis in sizes}
            trips = {axis: ceil_div(extent[axis], turns[axis]) for axis in sizes}
            turns = {axis: turns[axis] * trips[axis] for axis in sizes}
            rank = {GROUPS: -1} | dict.fromkeys(walks[index : index + 1], 1)
            order = sorted(sizes, key=lambda axis, rank=rank: rank.get(self.axes.classes[axis], 0))
            loops.append((hw.level[index].name, [(axis, trips[axis]) for axis in order]))
        keep: dict[str, list[Tensor]] = {
            level.name: sorted(tensor for tensor, kept in zip(REUSED, row, strict=True) if kept)
            for level, row in zip(hw.level[1:], cases.keep[1:, :, case], strict=True)
        }
        return Mapping(dict(reversed(loops)), keep)

    def value(self, cost: Cost) -> float:
        return score(self.objective, cost.energy_pj, cost.cycles)

    def why_illegal(self) -> str:
        return f"even with the smallest tiles, {self._smallest_tiles().violation()}"

    def _smallest_tiles(self) -> Tiling:
        """The mapping that needs least of everything: if it is illegal, all are."""
        outermost, *inner = self.hw.level
        loops: list[Loop] = list(self.axes.sizes.items())
        keep = {level.name: list(level.must_keep) for level in inner}
        return Tiling(self.axes, self.hw, Mapping({outermost.name: loops}, keep))

    def middle(self, lo: Ints, hi: Ints) -> Ints:
        """Costs go with ratios of extents, so cut at the geometric mean."""
        return np.sqrt(lo * 1.0 * hi).astype(np.int64)

    def among_ties(self, value: float) -> Space | None:
        """Of the fastest mappings, the one of least energy, and the other way round."""
        if self.objective == "edp" or self.ceiling:
            return None
        ties = copy.copy(self)
        ties.objective = "energy" if self.objective == "cycles" else "cycles"
        ties.ceiling = self.objective, value * (1 + TOLERANCE / 10)
        return ties

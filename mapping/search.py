"""Best-first branch and bound over a `Space`, many boxes to a numpy call."""

import heapq
import math
import time
from dataclasses import dataclass

import numpy as np

from gridfold.mapping.space import MAX_CUTS, NO_CUT, TOLERANCE, Floats, Ints, Point, Space, Tree, split

# A numpy call costs about as much as a few hundred boxes do, so a round aims for at least this many.
MIN_ROUND = 192
MAX_ROUND = 4096
# A few boxes are followed down to points out of turn, so that a stopped search has a good mapping.
BOXES_PER_DIVER = 32
BOXES_PER_EARLY_POINT = 4096
# Past this the search stops as it does at the time limit, rather than exhaust the memory.
MAX_OPEN_BYTES = 2**29


@dataclass(frozen=True)
class Outcome:
    """No point's value is below `lower_bound`. `point` is None if no point is legal."""

    point: Point | None
    value: float
    lower_bound: float
    boxes: int
    tree: Tree | None

    @property
    def optimal(self) -> bool:
        return self.lower_bound == self.value


def search(
    space: Space,
    *,
    deadline: float = math.inf,
    max_boxes: float = math.inf,
    keep_tree: bool = False,
    start: Point | None = None,
) -> Outcome:
    """The point of least value, which is `start` unless another is better.

    Once `time.perf_counter()` passes `deadline`, or `max_boxes` have been bounded, it is the best so far,
    as soon as there is one.
    """
    state = _Search(space, keep_tree)
    if start:
        state.try_point(start)
    return state.run(deadline, max_boxes)


class _OpenBoxes:
    """The boxes still to be cut, in reusable slots. A free slot has an infinite bound and rank."""

    def __init__(self, dimensions: int, largest: int) -> None:
        self.dimensions = dimensions
        self.bounds = np.empty(0)
        self.ranks = np.empty(0)
        # A row is lo, hi, the box's number and its depth.
        self.rows = np.empty((0, 2 * dimensions + 2), np.uint32 if largest < 2**32 else np.int64)
        self.weights = np.empty((0, dimensions), np.float32)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.weights.nbytes

    def add(self, bounds: Floats, ranks: Floats, columns: Ints, weights: np.ndarray) -> None:
        slots = np.flatnonzero(self.bounds == math.inf)
        if len(slots) < len(bounds):
            size = len(self.bounds)
            extra = max(len(bounds), size // 2, 4 * MIN_ROUND)
            self.bounds = np.concatenate([self.bounds, np.full(extra, math.inf)])
            self.ranks = np.concatenate([self.ranks, np.full(extra, math.inf)])
            self.rows = np.concatenate([self.rows, np.empty((extra, self.rows.shape[1]), self.rows.dtype)])
            self.weights = np.concatenate([self.weights, np.empty((extra, self.dimensions), np.float32)])
            slots = np.arange(size, size + extra)
        slots = slots[: len(bounds)]
        self.bounds[slots], self.ranks[slots] = bounds, ranks
        self.rows[slots], self.weights[slots] = columns.T, weights.T

    def first(self, count: int) -> Ints:
        """The slots of up to `count` boxes of lowest rank."""
        slots = np.flatnonzero(self.bounds < math.inf)
        return slots if len(slots) <= count else slots[self.ranks[slots].argpartition(count)[:count]]

    def free(self, slots: np.ndarray) -> None:
        self.bounds[slots] = self.ranks[slots] = math.inf

    def least_bound(self) -> float:
        return float(self.bounds.min(initial=math.inf))


class _Search:
    def __init__(self, space: Space, keep_tree: bool) -> None:
        self.space = space
        self.best: Point | None = None
        self.value = self.cutoff = math.inf
        self.points: list[tuple[float, list[int]]] = []
        self.boxes = self.next_early_point = 0
        self.log = _Log() if keep_tree else None
        lo, hi = (np.array(corner, np.int64) for corner in space.roots())
        self.open = _OpenBoxes(len(lo), int(hi.max(initial=0)))
        if roots := lo.shape[1]:
            self.admit(lo, hi, np.zeros(roots, np.int64), np.zeros(roots, bool))

    def run(self, deadline: float, max_boxes: float) -> Outcome:
        while True:
            least = self.open.least_bound()
            lower_bound = min(least, self.points[0][0] if self.points else math.inf)
            if lower_bound >= self.cutoff:
                lower_bound = self.value
                break
            exhausted = self.boxes > max_boxes or self.open.nbytes > MAX_OPEN_BYTES
            if self.best is not None and (exhausted or time.perf_counter() > deadline):
                break
            if self.points and self.points[0][0] < self.cutoff and self.point_is_due(least):
                self.try_point(tuple(heapq.heappop(self.points)[1]))
            else:
                self.expand()
        return Outcome(self.best, self.value, lower_bound, self.boxes, self.log.tree() if self.log else None)

    def point_is_due(self, least_box_bound: float) -> bool:
        in_turn = self.points[0][0] <= least_box_bound * (1 + TOLERANCE)
        return in_turn or self.best is None or self.boxes >= self.next_early_point

    def try_point(self, point: Point) -> None:
        self.next_early_point = self.boxes + BOXES_PER_EARLY_POINT
        value = self.space.exact(point, self.value)
        if value < self.value:
            self.best, self.value, self.cutoff = point, value, value * (1 - TOLERANCE)
            self.open.free(self.open.bounds >= self.cutoff)

    def round_size(self) -> int:
        return min(max(MIN_ROUND, self.boxes // 16), MAX_ROUND)

    def expand(self) -> None:
        """Cut the most promising boxes. The fewer there are, the more parts each is cut into."""
        target = self.round_size()
        slots = self.open.first(target // 4)
        columns, weights = self.open.rows[slots].T.astype(np.int64), self.open.weights[slots]
        diving = self.open.ranks[slots] == -math.inf
        self.open.free(slots)
        dimensions = self.open.dimensions
        lo, hi, (numbers, depths) = columns[:dimensions], columns[dimensions:-2], columns[-2:]
        cuts = _choose_cuts((hi - lo).T, weights, min(MAX_CUTS, int(math.log2(target / len(slots)))))
        lo, hi, parent = split(self.space, lo, hi, cuts)
        if self.log:
            self.log.cut(numbers, cuts, parent, self.boxes)
        self.admit(lo, hi, depths[parent] + 1, diving[parent])

    def admit(self, lo: Ints, hi: Ints, depths: Ints, from_diver: np.ndarray) -> None:
        """Bound new boxes, and queue those that may beat the best point."""
        bounds, weights = self.space.bound(lo, hi)
        first_number = self.boxes
        self.boxes += len(bounds)
        if self.log:
            self.log.bounds.append(bounds)
        alive = bounds < self.cutoff
        wide = (lo < hi).any(axis=0)
        points = np.flatnonzero(alive & ~wide)
        for entry in zip(bounds[points].tolist(), lo[:, points].T.tolist(), strict=True):
            heapq.heappush(self.points, entry)
        kept = np.flatnonzero(alive & wide)
        if not len(kept):
            return
        bounds, depths, lo, hi = bounds[kept], depths[kept], lo[:, kept], hi[:, kept]
        # Among equal bounds the deepest goes first, or a plateau would be searched breadth first.
        ranks = bounds - (bounds + 1e-200) * (depths * 1e-14)
        beam = self.round_size() // BOXES_PER_DIVER
        divers = np.flatnonzero(from_diver[kept])
        divers = divers[ranks[divers].argsort()[:beam]] if len(divers) else ranks.argsort()[:beam]
        ranks[divers] = -math.inf
        columns = np.concatenate([lo, hi, [kept + first_number, depths]])
        self.open.add(bounds, ranks, columns, hi - lo if weights is None else weights[:, kept])


def _choose_cuts(widths: Ints, weights: np.ndarray, count: int) -> Ints:
    """For each box (a row of both arrays), the `count` cuts of greatest weight."""
    box = np.arange(len(widths))
    weights = np.where(widths > 0, np.fmax(weights, 1e-30), 0)
    cuts = np.empty((count, len(box)), np.int64)
    for row in cuts:
        row[:] = weights.argmax(axis=1)
        remaining = widths[box, row] >> 1
        widths[box, row] = remaining
        weights[box, row] *= 0.5 * (remaining > 0)
    return cuts


class _Log:
    """Every box's bound and cuts, by its number. The parts of a box have consecutive numbers."""

    def __init__(self) -> None:
        self.bounds: list[Floats] = []
        self.rounds: list[tuple[Ints, Ints, Ints, Ints]] = []

    def cut(self, numbers: Ints, cuts: Ints, parent: Ints, first_number: int) -> None:
        parts = np.bincount(parent)
        self.rounds.append((numbers.copy(), cuts, first_number + parts.cumsum() - parts, parts))

    def tree(self) -> Tree:
        tree = Tree([], [])
        if not self.bounds:
            return tree
        bounds = np.concatenate(self.bounds)
        cuts = np.full((MAX_CUTS, len(bounds)), NO_CUT)
        first_part, parts = np.zeros((2, len(bounds)), np.int64)
        for numbers, round_cuts, round_first, round_parts in self.rounds:
            cuts[: len(round_cuts), numbers] = round_cuts
            first_part[numbers], parts[numbers] = round_first, round_parts
        generation = np.arange(len(self.bounds[0]))
        while len(generation):
            tree.cuts.append(cuts[:, generation])
            tree.bounds.append(bounds[generation])
            count = parts[generation]
            offset = first_part[generation] - (count.cumsum() - count)
            generation = offset.repeat(count) + np.arange(count.sum())
        return tree

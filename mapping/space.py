"""A space of mappings, as the search and the certificate checker both see it.

A point is a vector of non-negative integers that names one mapping. A box is an inclusive interval on each
dimension. Many boxes travel together as two int64 arrays `lo` and `hi` of shape (dimensions, boxes), so
`lo[3]` is every box's low end on dimension 3. A discrete case is a dimension on which a root has lo == hi.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gridfold.mapping.cost import Cost
from gridfold.mapping.nest import Mapping

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Point = tuple[int, ...]

# Values closer than this, relative to their size, are a tie. It absorbs float64 rounding.
TOLERANCE = 1e-12
# A box is cut along up to this many dimensions at once.
MAX_CUTS = 3
NO_CUT = -1


class Bounds(NamedTuple):
    """`values[i]` is at most the value of every legal point in box i, and inf if the box has none.

    `weights[d, i]` says how much a cut of box i along dimension d would help, in any positive unit; a cut is
    taken to halve it. Weights steer the search and never change its result. None cuts the widest interval.
    """

    values: Floats
    weights: Floats | None = None


class Space(Protocol):
    """Subclass this to inherit the last two methods. All must be deterministic: the checker replays them."""

    def roots(self) -> tuple[Ints, Ints]:
        """`lo` and `hi` of boxes that together hold an optimal mapping, if any mapping is legal."""
        ...

    def bound(self, lo: Ints, hi: Ints) -> Bounds:
        """Bound each box, independently of the others. There is at least one box, and none is empty.

        The bound of a single point need not be its exact value. This may shrink `lo` and `hi` in place, to
        drop points that are illegal or no better than a point that remains in the space.
        """
        ...

    def exact(self, point: Point, cutoff: float) -> float:
        """The point's `value`, or inf if it is illegal. Once it is known to reach `cutoff`, any number at
        or above `cutoff` will do.

        The search asks for the point of lowest bound, once no box has a lower one. It asks sooner only to
        have some mapping in hand: for its first point, and then once in thousands of boxes.
        """
        ...

    def mapping(self, point: Point) -> Mapping:
        """The mapping at a legal point."""
        ...

    def value(self, cost: Cost) -> float:
        """What the search minimizes, never negative: `score(objective, cost.energy_pj, cost.cycles)`, plus
        any term that breaks ties. `exact(point, inf)` must equal this for the cost of `mapping(point)`.
        """
        ...

    def why_illegal(self) -> str:
        """Asked when no point is legal: the constraint that fails, and by how much."""
        ...

    def middle(self, lo: Ints, hi: Ints) -> Ints:
        """Where to cut intervals: the last value of the lower part."""
        return (lo + hi) >> 1

    def among_ties(self, value: float) -> "Space | None":
        """The same points under a second objective, with those worse than `value` illegal. If there is such
        a space, it is searched to choose among the optima.
        """
        return None


@dataclass(frozen=True)
class Tree:
    """How a search covered a space, one generation of boxes after another, starting with the roots.

    `cuts[g][:, i]` lists the dimensions along which box i of generation g was cut, padded with NO_CUT. A box
    with no cut is a leaf, and `bounds[g][i]` is its bound. The next generation is `split` of the others.
    """

    cuts: list[Ints]
    bounds: list[Floats]


def split(space: Space, lo: Ints, hi: Ints, cuts: Ints) -> tuple[Ints, Ints, Ints]:
    """Cut box i along dimension `cuts[0, i]`, then each part along `cuts[1, i]`, and so on.

    Returns the parts, which partition the boxes, and the box that each came from, in ascending order.
    """
    parent = np.arange(lo.shape[1])
    for row in cuts:
        dimension = row[parent]
        box = np.arange(len(parent))
        low, high = lo[dimension, box], hi[dimension, box]
        halved = (low < high) & (dimension != NO_CUT)
        parts = halved + 1
        upper = (parts.cumsum() - 1)[halved]
        middle = np.minimum(np.maximum(space.middle(low, high), low), high - 1)[halved]
        lo, hi, parent = lo.repeat(parts, axis=1), hi.repeat(parts, axis=1), parent.repeat(parts)
        dimension = dimension[halved]
        hi[dimension, upper - 1] = middle
        lo[dimension, upper] = middle + 1
    return lo, hi, parent

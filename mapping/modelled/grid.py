"""How the mappings of a layer onto model-only hardware are laid out as points."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.modelled import Modelled
from gridfold.mapping.modelled.axes import GROUPS, Axes, Window
from gridfold.mapping.modelled.cases import CLASSES, INPUT, REUSED, cases_of
from gridfold.mapping.space import Floats, Ints, Point

Flags = NDArray[np.bool_]


class Boxes(NamedTuple):
    """`lo` and `hi` are indexed [tier, axis, box]; `class_lo` and `class_hi` [tier, class, box]."""

    case: Ints
    lo: Floats
    hi: Floats
    class_lo: Floats
    class_hi: Floats
    free: Flags


class Grid:
    """A point is a case, then a row of extents for each tier, outermost first.

    A shared level's extents are its tile's, a private level's are one PE's share, and the MAC's are the
    spatial split. Each tile is a whole number of the next tier's, or else the whole axis.

    An extent that no cost of the case depends on is not `free`. Its level makes one trip, which takes the
    least room, and the point has a 1 there.

    If a class has several axes, a row ends with each class's product. These add no points, but a cut along
    one bounds a whole class at once.
    """

    def __init__(self, axes: Axes, hw: Modelled) -> None:
        self.axes, self.hw, self.cases = axes, hw, cases_of(hw)
        self.tiers, self.shared_tiers = len(hw.level), hw.shared_levels - 1
        windows = [window for window in axes.windows if axes.sizes[window.kernel] > 1]
        haloed = {axis for window in windows for axis in (window.output, window.kernel)}
        self.names: list[str] = []
        self.members: list[slice] = []
        for kind in CLASSES:
            members = [axis for axis in axes.sizes if axes.classes[axis] == kind]
            members = [axis for axis in members if axes.sizes[axis] > 1 or axis in haloed] or members[:1]
            self.members.append(slice(len(self.names), len(self.names) + len(members)))
            self.names += members
        self.has_products = len(self.names) > len(CLASSES)
        self.grouped = axes.sizes.get("g", 1) > 1
        self.names += ["g"] * self.grouped
        self.kinds = np.array([(*CLASSES, GROUPS).index(axes.classes[axis]) for axis in self.names])
        self.windows: list[tuple[Window, int, int]] = [
            (window, self.names.index(window.output), self.names.index(window.kernel)) for window in windows
        ]
        self.sizes = np.array([[axes.sizes[axis]] for axis in self.names], float)
        self.class_sizes = self.by_class(self.sizes)
        self.tensor_sizes = np.array([[axes.sizes_of[tensor]] for tensor in REUSED], float)
        self.free = self._free([axis in haloed for axis in self.names])
        self.row_sizes = self.sizes
        if self.has_products:
            products = np.stack([self.free[:, members].any(axis=1) for members in self.members], axis=1)
            self.free = np.concatenate([self.free, products], axis=1)
            self.row_sizes = np.concatenate([self.sizes, self.class_sizes])

    def _free(self, haloed: list[bool]) -> Flags:
        """[tier, axis, case]: tiles are counted at anchors, and halos wherever the input is kept."""
        keep, tiers = self.cases.keep[1:], self.tiers
        anchored = self.cases.anchor[:-1] == np.arange(1, tiers)[:, None, None, None]
        classed = self.kinds < len(CLASSES)
        wanted, single = np.zeros((2, tiers, len(self.names), keep.shape[-1]), bool)
        wanted[:-1, classed] = (anchored & keep).any(axis=1)[:, self.kinds[classed]]
        wanted[:-1, haloed] |= keep[:, None, INPUT]
        single[:-1, classed] = self.cases.single[:, self.kinds[classed]]
        for tier in range(tiers - 1):
            wanted[tier + 1] |= wanted[tier] & single[tier]
        wanted[-1] = True
        return wanted & ~single

    def roots(self, cases: Ints) -> tuple[Ints, Ints]:
        hi = (
            np.where(self.free, self.row_sizes, 1).reshape(-1, self.free.shape[-1])[:, cases].astype(np.int64)
        )
        return np.concatenate([[cases], np.ones_like(hi)]), np.concatenate([[cases], hi])

    def extents_at(self, point: Point) -> list[dict[str, int]]:
        rows = np.reshape(point[1:], (self.tiers, -1)).tolist()
        return [dict.fromkeys(self.axes.sizes, 1) | dict(zip(self.names, row, strict=False)) for row in rows]

    def by_class(self, values: Floats) -> Floats:
        """Multiply [..., axis, box] within each class."""
        if not self.has_products:
            return values[..., : len(CLASSES), :]
        return np.stack([values[..., members, :].prod(axis=-2) for members in self.members], axis=-2)

    def unpack(self, box_lo: Ints, box_hi: Ints) -> Boxes:
        """An extent that is not free starts as its whole range, for narrowing to pin down."""
        case, axes = box_lo[0], len(self.names)
        free = self.free.take(case, axis=-1)
        lo = box_lo[1:].astype(float).reshape(free.shape)
        hi = np.where(free, box_hi[1:].reshape(free.shape), self.row_sizes)
        classes = slice(axes, None) if self.has_products else slice(len(CLASSES))
        return Boxes(case, lo[:, :axes], hi[:, :axes], lo[:, classes], hi[:, classes], free)

    def pack(self, by_axis: Floats, by_class: Floats, free: Flags, pinned: float) -> Floats:
        """The dimensions of a point that follow its case."""
        rows = np.concatenate([by_axis, by_class], axis=1) if self.has_products else by_axis
        return np.where(free, rows, pinned).reshape(-1, free.shape[-1])

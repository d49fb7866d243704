"""Shrinks boxes of tile extents to what nesting, the PEs and the capacities allow."""

import math

import numpy as np

from gridfold.mapping.modelled.cases import CLASSES, INPUT, REUSED
from gridfold.mapping.modelled.grid import Boxes, Flags, Grid
from gridfold.mapping.space import Floats, Ints

# Keeps `floor` and `ceil` from losing a legal extent to rounding. A limit that is too wide is harmless.
SLACK = 1 + 1e-14
# Added to a divisor that may be zero.
TINY = 1e-30
# A high end below every extent, which is still safe to divide by.
EMPTY = 0.5
# For each tensor, the two classes that index it.
FIRST_CLASS, SECOND_CLASS = np.array([[1, 0, 0], [2, 2, 1]])


class Narrower:
    def __init__(self, grid: Grid, divisors_only: bool) -> None:
        self.grid, hw = grid, grid.hw
        self.divisors = _Divisors(grid.sizes) if divisors_only else None
        self.class_limits = np.array(
            [[getattr(hw.spatial_limits, kind) or hw.pes] for kind in CLASSES], float
        )
        self.limits = [
            ([i for i, axis in enumerate(grid.names) if axis in grid.axes.spread_under(kind)], limit)
            for kind in CLASSES
            if (limit := getattr(hw.spatial_limits, kind))
        ]
        bits = [[[hw.element_bits(level, tensor)] for tensor in REUSED] for level in hw.level[1:]]
        self.bits: Floats = np.where(grid.cases.keep[1:], np.array(bits, float), 0.0)
        self.room = np.array([[[(level.words or 0) * level.word_bits * SLACK]] for level in hw.level[1:]])

    def narrow(self, boxes: Boxes) -> Flags:
        """Narrow in place, and return which boxes turn out to be empty."""
        grid, (_, lo, hi, class_lo, class_hi, _) = self.grid, boxes
        if grid.has_products:
            self._reach_products(boxes)
        self._hold_inner_tiles(lo, hi)
        if self.divisors:
            self.divisors.round_up(lo)
        if grid.has_products:
            np.maximum(class_lo, grid.by_class(lo), out=class_lo)
            self._nest_products(boxes)
        self._fit_pes(boxes)
        self._fit_capacity(boxes)
        if grid.has_products:
            self._stay_under_products(boxes)
        self._fit_outer_tiles(boxes)
        if self.divisors:
            self.divisors.round_down(hi)
        empty = np.logical_or.reduce(lo > hi, axis=(0, 1))
        np.maximum(hi, lo, out=hi)
        if grid.has_products:
            np.minimum(class_hi, grid.by_class(hi), out=class_hi)
            empty |= (class_lo > class_hi * SLACK).any(axis=(0, 1))
            np.maximum(class_hi, class_lo, out=class_hi)
        return empty

    def _reach_products(self, boxes: Boxes) -> None:
        _, lo, hi, class_lo, _, _ = boxes
        for kind, members in enumerate(self.grid.members):
            share = class_lo[:, kind, None] / hi[:, members].prod(axis=1, keepdims=True)
            needed = np.minimum(np.ceil(hi[:, members] * share / SLACK), self.grid.sizes[members])
            np.maximum(lo[:, members], needed, out=lo[:, members])

    def _stay_under_products(self, boxes: Boxes) -> None:
        _, lo, hi, _, class_hi, _ = boxes
        for kind, members in enumerate(self.grid.members):
            growth = class_hi[:, kind, None] / lo[:, members].prod(axis=1, keepdims=True)
            np.minimum(hi[:, members], np.floor(lo[:, members] * growth * SLACK), out=hi[:, members])

    def _nest_products(self, boxes: Boxes) -> None:
        class_lo, class_hi, grid = boxes.class_lo, boxes.class_hi, self.grid
        for tier in reversed(range(grid.tiers - 2)):
            np.maximum(class_lo[tier], class_lo[tier + 1], out=class_lo[tier])
        for tier in range(grid.tiers - 2):
            np.minimum(class_hi[tier + 1], class_hi[tier], out=class_hi[tier + 1])

    def _inner(self, extents: Floats, tier: int) -> Floats | None:
        """The next tier's tile, in the units of this one. None is a single element."""
        last = tier + 2 == self.grid.tiers
        if tier + 1 == self.grid.shared_tiers and not last:
            return np.minimum(extents[tier + 1] * extents[-1], self.grid.sizes)
        return None if last and tier >= self.grid.shared_tiers else extents[tier + 1]

    def _whole(self, hi: Floats, tier: int) -> Floats:
        """The least extent that can be the whole axis."""
        return self.grid.sizes if tier < self.grid.shared_tiers else np.ceil(self.grid.sizes / hi[-1])

    def _hold_inner_tiles(self, lo: Floats, hi: Floats) -> None:
        """A tile holds the next one, and a whole number of them once that is known."""
        for tier in reversed(range(self.grid.tiers - 1)):
            if (least := self._inner(lo, tier)) is not None:
                step = np.where(least == self._inner(hi, tier), least, 1)
                rounded = np.minimum(np.ceil(lo[tier] / step) * step, self._whole(hi, tier))
                np.maximum(np.maximum(lo[tier], least), rounded, out=lo[tier])

    def _fit_pes(self, boxes: Boxes) -> None:
        lo, hi, class_lo, class_hi = (extents[-1] for extents in boxes[1:5])
        pes = self.grid.hw.pes
        used = class_lo.prod(axis=0) * (lo[-1] if self.grid.grouped else 1)
        np.minimum(class_hi, np.minimum(np.floor(pes * class_lo / used), self.class_limits), out=class_hi)
        if self.grid.grouped:
            np.minimum(hi[-1], np.floor(pes * lo[-1] / used), out=hi[-1])
            for axes, limit in self.limits:
                hi[axes] = np.minimum(hi[axes], np.floor(limit * lo[axes] / lo[axes].prod(axis=0)))

    def _fit_capacity(self, boxes: Boxes) -> None:
        """A class's extent may grow only until the room left by the smallest tiles is gone."""
        lo, hi, class_lo, class_hi = (extents[:-1] for extents in boxes[1:5])
        bits = self.bits.take(boxes.case, axis=-1)
        if self.grid.grouped:
            bits *= lo[:, -1:]
        held = bits * class_lo[:, FIRST_CLASS] * class_lo[:, SECOND_CLASS]
        if self.grid.windows:
            self._fit_halos(boxes, bits[:, INPUT], held)
        for _, output, kernel in self.grid.windows:
            # Windows overlap most when they are largest and their stride is 1.
            outputs, taps = (np.maximum(hi[:, axis], lo[:, axis]) for axis in (output, kernel))
            held[:, INPUT] *= (outputs + taps - 1) / (outputs * taps)
        # Class x indexes every tensor but tensor x.
        growing = held[:, FIRST_CLASS] + held[:, SECOND_CLASS]
        np.minimum(class_hi, np.floor(class_lo * (self.room - held) / (growing + TINY)), out=class_hi)

    def _fit_halos(self, boxes: Boxes, input_bits: Floats, held: Floats) -> None:
        """The same for each axis, with the input's true extents."""
        grid, lo, hi = self.grid, boxes.lo[:-1], boxes.hi[:-1]
        products = grid.by_class(lo)
        inputs = input_bits * products[:, 0] * products[:, 2]
        # How fast the input grows along each axis, as a fraction of itself.
        rates = (grid.kinds != INPUT)[:, None] / lo
        for window, output, kernel in grid.windows:
            span = (lo[:, kernel] - 1) * window.dilation + 1
            step = np.minimum(span, window.stride)
            extent = (lo[:, output] - 1) * step + span
            inputs *= extent / (lo[:, output] * lo[:, kernel])
            rates[:, output], rates[:, kernel] = step / extent, window.dilation / extent
        others = held * (np.arange(3) != INPUT)[:, None]
        growing = others[:, FIRST_CLASS] + others[:, SECOND_CLASS]
        # A class's product may be known to exceed that of its axes' low ends, which is what grows here.
        scaled = growing * products / boxes.class_lo[:-1]
        spare = self.room - inputs[:, None] - others - scaled
        axes = grid.members[-1].stop
        kinds = grid.kinds[:axes]
        slope = scaled[:, kinds] / lo[:, :axes] + inputs[:, None] * rates[:, :axes]
        np.minimum(hi[:, :axes], lo[:, :axes] + np.floor(spare[:, kinds] / (slope + TINY)), out=hi[:, :axes])

    def _fit_outer_tiles(self, boxes: Boxes) -> None:
        """A tile lies within the one outside it. One that is not free is no larger than the next."""
        grid, lo, hi = self.grid, boxes.lo, boxes.hi
        np.maximum(hi, EMPTY, out=hi)
        outer = grid.sizes
        for tier in range(grid.tiers):
            if tier == grid.shared_tiers:
                np.minimum(hi[-1], outer, out=hi[-1])
                if tier + 1 < grid.tiers:
                    # A PE has a share this large only if the tile is dealt to few enough of them.
                    np.minimum(hi[-1], np.floor((outer - 0.5) / (lo[tier] - 1 + TINY)), out=hi[-1])
                    np.maximum(hi[-1], EMPTY, out=hi[-1])
                    outer = np.ceil(outer / lo[-1])
            if tier + 1 < grid.tiers:
                outer = np.minimum(hi[tier], outer, out=hi[tier])
        for tier in reversed(range(grid.tiers - 1)):
            free = boxes.free[tier, : len(grid.names)]
            if (most := self._inner(hi, tier)) is None:
                np.minimum(hi[tier], 1, out=hi[tier], where=~free)
                continue
            step = np.where(most == self._inner(lo, tier), most, 1)
            rounded = np.where(hi[tier] < self._whole(hi, tier), np.floor(hi[tier] / step) * step, hi[tier])
            hi[tier] = np.where(free, rounded, np.minimum(hi[tier], most))


class _Divisors:
    """Rounds extents [..., axis, box] to divisors of their axes, with one sorted table for all axes."""

    def __init__(self, sizes: Floats) -> None:
        lists = [[0, *_divisors(int(size))] for size in sizes[:, 0]]
        self.offsets = np.arange(len(lists))[:, None] * 2.0**32
        self.values = np.concatenate(lists).astype(float)
        self.keys = self.values + self.offsets.repeat([len(values) for values in lists])

    def round_up(self, extents: Floats) -> None:
        extents[:] = self.values.take(self.keys.searchsorted(extents + self.offsets))

    def round_down(self, extents: Floats) -> None:
        extents[:] = self.values.take(self.keys[1:].searchsorted(extents + self.offsets, side="right"))


def _divisors(size: int) -> Ints:
    small = np.arange(1, math.isqrt(size) + 1)
    small = small[size % small == 0]
    return np.concatenate([small, size // small[small * small < size][::-1]])

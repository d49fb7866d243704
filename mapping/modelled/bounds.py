"""Lower bounds on the energy and cycles of every mapping in a box of tile extents."""

import numpy as np

from gridfold.mapping.modelled.cases import INPUT, REDUCTION, REFILL, SHARE, SUMS, VISIT
from gridfold.mapping.modelled.grid import Boxes, Grid
from gridfold.mapping.modelled.model import ROUND_DOWN
from gridfold.mapping.space import Floats


class Least:
    """The least that boxes can cost. Every count is taken at the corner of the box that makes it smallest.

    `tiles` and `most_tiles` are indexed [level, axis, box], with the MAC as the last level. `terms` has each
    price times what it is paid for, as [row, kind, tier, tensor, box].
    """

    def __init__(self, grid: Grid, boxes: Boxes) -> None:
        self.grid, self.boxes = grid, boxes
        hw, cases, count = grid.hw, grid.cases, len(boxes.case)
        self.largest = self._tile_extents(boxes.hi, grid.sizes)
        self.smallest = self._tile_extents(boxes.lo, grid.sizes)
        self.tiles = np.ceil(grid.sizes / self.largest)
        self.most_tiles = np.ceil(grid.sizes / self.smallest)
        self.shares = self._shares(self.tiles, self.largest, boxes.lo[-1])
        private = slice(hw.shared_levels, -1)
        by_share = np.ceil(grid.sizes / boxes.hi[grid.shared_tiers : -1])
        np.maximum(self.shares[private], by_share, out=self.shares[private])
        self.shares[-1] = grid.sizes
        self.class_tiles, class_shares = self._by_class()
        # Where each tier and tensor finds its counts, in a flattened [level, class, box].
        self.anchors = cases.anchor.take(boxes.case, axis=-1) * (3 * count) + np.arange(3 * count).reshape(
            3, -1
        )
        self.halo_gaps: list[tuple[int, Floats]] = []
        self.terms = cases.prices.take(boxes.case, axis=-1) * self._amounts(class_shares)
        totals = self.terms.reshape(len(self.terms), -1, count).sum(axis=1)
        totals -= cases.rebates.take(boxes.case, axis=-1) * grid.tensor_sizes[SUMS]
        macs = float(grid.sizes.prod())
        self.energy = np.maximum(totals[0], 0) + macs * hw.mac_pj
        compute = self.class_tiles[-1].prod(axis=0) * (self.tiles[-1, -1] if grid.grouped else 1)
        self.compute_cycles = self.cycles = np.maximum(compute, np.ceil(macs / hw.pes * ROUND_DOWN))
        if len(totals) > 1:
            pes = np.minimum(boxes.hi[-1].prod(axis=0), hw.pes)
            totals[cases.private_rows] /= pes
            self.terms[cases.private_rows] /= pes
            self.cycles = np.maximum(self.cycles, np.ceil(totals[1:].max(axis=0) * ROUND_DOWN**2))
        self.port_cycles = totals[1:]

    def _tile_extents(self, corner: Floats, sizes: Floats) -> Floats:
        """Each level's tile over all PEs, at one corner."""
        extents = np.empty((len(corner) + 1, *corner.shape[1:]))
        extents[0], extents[1:] = sizes, corner
        for level in range(self.grid.hw.shared_levels, len(corner)):
            np.minimum(extents[level] * corner[-1], extents[level - 1], out=extents[level])
        return extents

    def _shares(self, tiles: Floats, extents: Floats, split: Floats) -> Floats:
        """How many (tile, PE) pairs are not empty: only the last tile can leave a PE idle."""
        whole = tiles - 1
        return whole * split + np.minimum(split, self.grid.sizes - whole * extents)

    def _by_class(self) -> tuple[Floats, Floats]:
        grid, boxes = self.grid, self.boxes
        tiles, shares = grid.by_class(self.tiles), grid.by_class(self.shares)
        if grid.has_products:
            sizes, shared = grid.class_sizes * ROUND_DOWN, grid.hw.shared_levels
            by_product = sizes / self._tile_extents(boxes.class_hi, grid.class_sizes)
            np.maximum(tiles, np.ceil(by_product), out=tiles)
            by_product[:shared] *= boxes.class_lo[-1]
            by_product[shared:-1] = sizes / boxes.class_hi[grid.shared_tiers : -1]
            np.maximum(shares, np.ceil(by_product), out=shares)
        return tiles, shares

    def _amounts(self, class_shares: Floats) -> Floats:
        """[kind, tier, tensor, box]: how many elements each price is paid for."""
        grid = self.grid
        amounts = np.zeros((4, *self.anchors.shape))
        amounts[VISIT], amounts[SHARE] = self.class_tiles.take(self.anchors), class_shares.take(self.anchors)
        sum_shares = amounts[SHARE, :, SUMS]
        amounts[REFILL, :, SUMS] = np.maximum(sum_shares - self.boxes.class_hi[-1, SUMS], 0)
        if grid.hw.reduction_pj:
            most_visits = grid.by_class(self.most_tiles).take(self.anchors[:, SUMS])
            amounts[REDUCTION, :, SUMS] = np.maximum(sum_shares - most_visits, 0)
        amounts *= grid.tensor_sizes
        if grid.windows:
            amounts[:, :, INPUT] *= self._halos()
        return amounts

    def _halos(self) -> Floats:
        """[tier, box]: how much cutting the input into the tier's tiles enlarges it."""
        grid, hi, shared = self.grid, self.boxes.hi, self.grid.hw.shared_levels
        most_shares = np.minimum(self._shares(self.most_tiles, self.smallest, hi[-1]), grid.sizes)
        fewest = np.concatenate([self.tiles[1:shared], self.shares[shared:]])
        most = np.maximum(np.concatenate([self.most_tiles[1:shared], most_shares[shared:]]), fewest)
        growth = np.ones(1)
        for window, output, kernel in grid.windows:
            outputs, taps = grid.sizes[output, 0], grid.sizes[kernel, 0]
            # Summed over the kernel's pieces: the span, and the step from one output to the next.
            spans = window.dilation * (taps - most[:, kernel]) + most[:, kernel]
            steps = np.ceil(taps * np.minimum(window.stride, hi[:, kernel]) / hi[:, kernel])
            steps = np.maximum(steps, fewest[:, kernel])
            firsts, others = fewest[:, output], outputs - fewest[:, output]
            rows = firsts * spans + others * steps
            if window.dilation > 1:
                # More pieces mean more steps but shorter spans, so one end of their range is least.
                pieces = np.stack([fewest[:, kernel], most[:, kernel]])
                ends = firsts * (window.dilation * (taps - pieces) + pieces) + others * pieces
                rows = np.maximum(rows, ends.min(axis=0))
            growth = growth * rows / window.extent(int(outputs), int(taps))
            spread = (most - fewest) / rows[:, None]
            self.halo_gaps.append((output, spread[:, output] * np.abs(spans - steps)))
            self.halo_gaps.append((kernel, spread[:, kernel] * (others + (window.dilation - 1) * firsts)))
        return growth

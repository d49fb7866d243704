"""Guesses which cut of a box would raise its bound most. This sets the search's speed, never its result."""

import numpy as np

from gridfold.mapping.cost import Objective
from gridfold.mapping.modelled.bounds import Least
from gridfold.mapping.modelled.cases import INPUT, SHARE, VISIT
from gridfold.mapping.modelled.narrowing import TINY
from gridfold.mapping.space import Floats

# (objective, whether it breaks ties) -> how much energy, compute cycles and port cycles count. For EDP the
# compute cycles count little, since most boxes hold some split that fills the array.
EMPHASIS: dict[tuple[Objective, bool], tuple[float, float, float]] = {
    ("edp", False): (1, 0.1, 1),
    ("energy", False): (1, 0, 0),
    ("cycles", False): (0, 1, 1),
    ("energy", True): (1, 10, 10),
    ("cycles", True): (10, 0.1, 1),
}
# A limit on cycles counts as its fraction of the binding one, to this power.
SHARPNESS = 6
# Where a class has a product, its axes differ only by rounding and halos. The figures are empirical.
PRODUCT_WEIGHT, ROUNDING_RANGE, HALO_WEIGHT, HALO_SPLIT_WEIGHT = 0.4, 0.15, 0.7, 0.3


def weights(least: Least, objective: Objective, *, breaking_ties: bool) -> Floats:
    """Each extent's range, as a log ratio, times the part of the objective that varies with it."""
    grid, boxes = least.grid, least.boxes
    on_energy, on_compute, on_ports = EMPHASIS[objective, breaking_ties]
    parts = least.terms[0] * (on_energy / (least.energy + TINY))
    if len(least.port_cycles):
        pressure = on_ports * (least.port_cycles / least.cycles) ** SHARPNESS / least.cycles
        parts += (least.terms[1:] * pressure[:, None, None, None]).sum(axis=0)
        on_compute = on_compute * (least.compute_cycles / least.cycles) ** SHARPNESS
    by_visit, by_share = _at_anchors(least, parts[VISIT]), _at_anchors(least, parts[SHARE:].sum(axis=0))
    by_visit[-1] += on_compute
    ranges = np.log(boxes.hi / boxes.lo)
    tile_ranges = np.log(least.most_tiles[1:] / least.tiles[1:])
    by_class = ranges
    if grid.has_products:
        class_ranges = np.log(boxes.class_hi / boxes.class_lo)
        class_tile_ranges = np.log(np.maximum(grid.by_class(least.most_tiles) / least.class_tiles, 1))[1:]
        by_class = _weigh(least, by_visit[:, :3], by_share[:, :3], class_ranges, class_tile_ranges)
        by_class *= PRODUCT_WEIGHT
        tile_ranges = np.minimum(tile_ranges, ROUNDING_RANGE)
    by_axis = _weigh(least, by_visit[:, grid.kinds], by_share[:, grid.kinds], ranges, tile_ranges)
    if least.halo_gaps:
        _weigh_halos(least, parts[:, :-1, INPUT].sum(axis=0), ranges, by_axis)
    by_axis += 1e-9 * ranges
    return np.concatenate([np.zeros((1, len(boxes.case))), grid.pack(by_axis, by_class, boxes.free, 0)])


def _at_anchors(least: Least, parts: Floats) -> Floats:
    """Move [tier, tensor, box] to [level, class, box], with a fourth class for the groups."""
    levels, count = least.grid.tiers + 1, parts.shape[-1]
    totals = np.zeros((levels, 4, count))
    totals[:, :3] = np.bincount(least.anchors.ravel(), parts.ravel(), levels * 3 * count).reshape(
        levels, 3, -1
    )
    return totals


def _weigh(least: Least, by_visit: Floats, by_share: Floats, ranges: Floats, tile_ranges: Floats) -> Floats:
    """A larger split makes more shares of a shared tile, and fewer visits to a private one."""
    shared = least.grid.shared_tiers + 1
    result = (by_visit + by_share)[1:] * np.minimum(ranges, tile_ranges)
    result[-1] = by_share[:shared].sum(axis=0) * ranges[-1]
    result[-1] += (by_visit[shared:] * np.minimum(ranges[-1], tile_ranges[shared - 1 :])).sum(axis=0)
    return result


def _weigh_halos(least: Least, input_parts: Floats, ranges: Floats, by_axis: Floats) -> None:
    """A halo's doubt goes to its tier's extent, shared with the split below the fan-out.

    An extent that is not free follows the next tier's, so it passes its doubt on.
    """
    grid = least.grid
    for axis, gap in least.halo_gaps:
        doubt = HALO_WEIGHT * input_parts * np.log1p(gap[:-1])
        split_range = HALO_SPLIT_WEIGHT * ranges[-1, axis]
        for tier in range(grid.tiers - 1):
            if tier >= grid.shared_tiers:
                on_split = doubt[tier] * split_range / (split_range + ranges[tier, axis] + TINY)
                by_axis[-1, axis] += on_split
                doubt[tier] -= on_split
            by_axis[tier, axis] += doubt[tier]
            passed = doubt[tier] * ~least.boxes.free[tier, axis]
            (doubt[tier + 1] if tier + 2 < grid.tiers else by_axis[-1, axis])[:] += passed

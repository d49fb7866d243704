"""On layers too large for brute force: every legal mapping is represented, and never bounded from above."""

import random
from itertools import islice

import numpy as np
import pytest
from modelled_cases import random_conv, random_gemm, random_hardware, random_mapping

from gridfold.mapping.cost import OBJECTIVES
from gridfold.mapping.modelled.cases import REUSED
from gridfold.mapping.modelled.model import cost_of
from gridfold.mapping.modelled.space import TileSpace
from gridfold.mapping.modelled.tiling import Tiling

BOXES_AROUND_A_POINT = 30


def points_like(tiling, grid):
    """The mapping's extents, as a point of each case that keeps what it keeps."""
    keep = np.array([[tensor in kept for tensor in REUSED] for kept in tiling.keep[:-1]])
    cases = np.flatnonzero((grid.cases.keep == keep[..., None]).all(axis=(0, 1)))
    rows = [*map(tiling.extents, range(1, grid.tiers)), tiling.split]
    extents = np.array([[[row[axis]] * len(cases) for axis in grid.names] for row in rows], float)
    free, inner = grid.free[..., cases], 1
    for tier in reversed(range(grid.tiers - 1)):
        if tier + 1 == grid.shared_tiers:
            inner = np.minimum(inner * extents[-1], grid.sizes)
        inner = extents[tier] = np.where(free[tier, : len(grid.names)], extents[tier], inner)
    return np.vstack([cases, grid.pack(extents, grid.by_class(extents), free, 1)]).astype(np.int64)


def check_boxes_around_mappings(seed):
    rng, draw = random.Random(seed), np.random.default_rng(seed)
    shape = random_gemm(rng, 300) if seed % 3 == 0 else random_conv(rng, 14, axes=rng.randint(4, 8))
    hw = random_hardware(rng, pes=(16, 100, 1024), room=(30, rng.choice([300, 30_000])))
    space = TileSpace(shape, hw, rng.choice(OBJECTIVES), divisors_only=rng.random() < 0.3)
    drawn = (random_mapping(rng, shape, hw, even=space.divisors_only) for _ in range(500))
    tilings = ((mapping, Tiling(space.axes, hw, mapping)) for mapping in drawn)
    legal = list(islice(((mapping, tiling) for mapping, tiling in tilings if not tiling.violation()), 15))
    for mapping, tiling in legal:
        points = points_like(tiling, space.grid).repeat(BOXES_AROUND_A_POINT, axis=1)
        size = (2, *points.shape)
        stretch = np.exp(draw.exponential(size=size) * (draw.random(size) < draw.random(size[2]) ** 2))
        root_lo, root_hi = space.grid.roots(points[0])
        lo = np.maximum(np.ceil(points / stretch[0]), root_lo).astype(np.int64)
        hi = np.minimum(np.floor(points * stretch[1]), root_hi).astype(np.int64)
        sound = space.bound(lo, hi).values <= space.value(cost_of(tiling)) * (1 + 1e-13)
        sound &= ((lo <= points) & (points <= hi)).all(axis=0)
        assert sound.reshape(-1, BOXES_AROUND_A_POINT).all(axis=1).any(), (shape, hw, mapping)
    return len(legal)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(0, 60, 10))
def test_some_case_holds_each_legal_mapping_in_all_boxes_around_it(seed):
    assert sum(map(check_boxes_around_mappings, range(seed, seed + 10))) >= 80

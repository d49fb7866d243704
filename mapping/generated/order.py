"""The order in which a plan adds each output's products, as data for the golden model."""

from itertools import product

from gridfold.arch.mavec import Mavec
from gridfold.arch.shell import LAYOUTS
from gridfold.mapping.generated.plan import Plan


def summation_order(plan: Plan) -> list[list[list[int]]]:
    """Passes, each of chains, each of indices into the reduction: (channel × R + r) × S + s."""
    volume, block, depth = plan.volume, plan.block, plan.schedule.fold.depth
    rows, cols = volume.y.kernel, volume.x.kernel
    passes = []
    for top, left, first in product(
        range(0, rows, block.kernel_rows),
        range(0, cols, block.kernel_cols),
        range(0, volume.channels, block.channels),
    ):
        channels = range(first, min(first + block.channels, volume.channels))
        down, across = range(top, top + block.kernel_rows), range(left, left + block.kernel_cols)
        if plan.schedule.flow in LAYOUTS:
            bands = _cut(list(down), plan.fold_rows)
            taps = [(c, r, s) for band in bands for c, r, s in product(channels, band, reversed(across))]
        else:
            taps = [(c, r, s) for r, s, c in product(down, across, channels)]
        for run in _cut([(c * rows + r) * cols + s for c, r, s in taps], plan.taps_per_run * len(channels)):
            passes += [_chains(plan, chunk) for chunk in _cut(run, depth)]
    return passes


def _chains(plan: Plan, chunk: list[int]) -> list[list[int]]:
    hw = plan.hw
    if isinstance(hw, Mavec):
        return _cut(chunk, plan.block.kernel_cols) if plan.schedule.flow == "reserved" else [chunk]
    ends = range(hw.rows - hw.chains, hw.rows)
    return [chain for row in ends if (chain := chunk[row % hw.add_latency :: hw.add_latency])]


def _cut(items: list[int], size: int) -> list[list[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]

"""The order in which a plan adds each output's products, as data for the golden model."""

from itertools import product
from typing import TypeVar

from gridfold.arch.mavec import Mavec
from gridfold.mapping.generated.plan import Plan, shifts

_Item = TypeVar("_Item")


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
        if isinstance(plan.hw, Mavec) and shifts(plan.hw, plan.schedule.flow):
            bands = _cut(list(down), plan.fold_rows)
            taps = [(c, r, s) for band in bands for c, r, s in product(channels, band, reversed(across))]
        else:
            taps = [(c, r, s) for r, s, c in product(down, across, channels)]
        runs = _cut([(c * rows + r) * cols + s for c, r, s in taps], plan.taps_per_run * len(channels))
        chunks = [chunk for run in runs for chunk in _cut(run, depth)]
        # A stacked pass has the same chunk of each kernel row.
        for stacked in zip(*_cut(chunks, len(chunks) // plan.stack), strict=True):
            passes += [_chains(plan, chunk) for chunk in stacked]
    return passes


def _chains(plan: Plan, chunk: list[int]) -> list[list[int]]:
    hw = plan.hw
    if isinstance(hw, Mavec):
        return _cut(chunk, plan.block.kernel_cols) if plan.schedule.flow == "reserved" else [chunk]
    ends = range(hw.rows - hw.chains, hw.rows)
    return [chain for row in ends if (chain := chunk[row % hw.add_latency :: hw.add_latency])]


def _cut(items: list[_Item], size: int) -> list[list[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]

"""How windows shift past MAVeC's folds and depthwise columns. Sizes may be numbers or arrays of them."""

from functools import lru_cache
from math import gcd
from typing import Any

from gridfold.arch.shell import Flow
from gridfold.mapping.generated.volume import Window, ceil_div, covered


def new_taps(window: Window, taps: int) -> int:
    """The taps that a shift by the stride must bring in. Off the dilation's grid, that is all of them."""
    return taps if window.stride % window.dilation else min(window.stride // window.dilation, taps)


def row_taps(window: Window, taps: int, outputs: Any) -> Any:
    """The taps read for a row of `outputs`, whose first window is all new."""
    return taps + (outputs - 1) * new_taps(window, taps)


def fold_rows(layout: Flow, kernel_rows: int, kernel_cols: int, channels: Any, depth: int) -> Any:
    """The kernel rows in a fold. Each costs a read, so a packed fold takes several only if all fit."""
    whole_kernel = (layout == "reserved") | (channels * kernel_rows * kernel_cols <= depth)
    return 1 + (kernel_rows - 1) * whole_kernel


def tap_cycles(layout: Flow, window: Window, taps: int, rows: Any) -> Any:
    """With reserved columns a row carries two messages for each window, so windows are two cycles apart."""
    return rows + (layout == "reserved") * (rows * new_taps(window, taps) == 1)


def channels_read(channels: Any, taps: int, depth: int) -> Any:
    """Summed over the folds of one run. A channel that a fold's edge splits is read on both sides."""
    edges = ceil_div(channels * taps, depth) - 1
    return channels + edges - edges // (taps // gcd(taps, depth))


def real_taps(window: Window, block: int) -> int:
    """The pairs of an output and a tap, along this axis, that miss the padding."""
    return real_reads(window, block if window.overlap else window.outputs, 1)


@lru_cache(maxsize=4096)
def real_reads(window: Window, block: int, taps: int) -> int:
    """The reads along this axis, in blocks of `block` outputs and `taps` taps, that miss the padding."""
    kinds, old_taps = window.blocks(block), taps - new_taps(window, taps)
    if not window.padded:
        return window.kernel // taps * sum(count * row_taps(window, taps, size) for _, count, size in kinds)
    total = 0
    for tap in range(window.kernel):
        start = tap * window.dilation - window.pad
        low, high = (ceil_div(edge - start, window.stride) for edge in (0, window.size))
        for first, count, size in kinds:
            # An older tap is read for only one output of a block.
            outputs = 1 if tap % taps < old_taps else size
            total += covered(first, count, block - window.overlap, outputs, low, high)
    return total

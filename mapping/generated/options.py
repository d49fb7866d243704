"""The block sizes that the search considers, with what each contributes to a cost."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import gcd, isqrt
from typing import NamedTuple

import numpy as np

from gridfold.arch.generated import Generated
from gridfold.arch.shell import LAYOUTS, Flow
from gridfold.mapping.generated import shift
from gridfold.mapping.generated.plan import (
    largest_fold,
    most_taps,
    packs_taps,
    result_bytes,
    shifts,
    stack_of,
    sum_pitch,
)
from gridfold.mapping.generated.timeline import parameter_beats, slice_cycles
from gridfold.mapping.generated.volume import Volume, Window, ceil_div, loaded_inputs
from gridfold.mapping.space import Floats, Ints

Columns = dict[str, np.ndarray]

# The most extents tried along an axis, along each of an image's two, and along each of a kernel's.
MOST_SIZES, MOST_IMAGE_SIZES, MOST_KERNEL_SIZES = 512, 48, 6
# A block of filters or channels that is past both of these limits is wide.
NARROW_FOLDS, NARROW_WIDTH = 16, 256
MOST_WIDE_SIZES = 8


class Case(NamedTuple):
    flow: Flow
    kernel_rows: int
    kernel_cols: int

    @property
    def stack(self) -> int:
        return stack_of(self.flow, self.kernel_rows)


class Options:
    """The options of every case, end to end, with the least of each column over any range of them.

    A column with several rows holds the sizes, or the counts, of several kinds of pass.
    """

    def __init__(self, by_case: Sequence[Columns]) -> None:
        lengths = [len(columns["trips"]) for columns in by_case]
        self.ends = np.cumsum(lengths)
        self.starts = self.ends - lengths
        self._rows: dict[str, int | slice] = {}
        parts = []
        for name, first in by_case[0].items():
            row = sum(len(part) for part in parts)
            self._rows[name] = row if first.ndim == 1 else slice(row, row + len(first))
            parts.append(np.atleast_2d(np.concatenate([columns[name] for columns in by_case], axis=-1)))
        # Level n has the minima of 2**n options in a row; two such spans cover any range.
        levels = [np.concatenate(parts, dtype=np.float64).T]
        for level in range(max(lengths).bit_length() - 1):
            levels.append(np.minimum(levels[-1], np.roll(levels[-1], -(1 << level), axis=0)))
        self._minima = np.stack(levels)

    def least(self, lo: Ints, hi: Ints) -> dict[str, Floats]:
        level = np.frexp(hi - lo + 1)[1] - 1
        minima = np.minimum(self._minima[level, lo], self._minima[level, hi + 1 - (1 << level)]).T.copy()
        return {name: minima[rows] for name, rows in self._rows.items()}

    def at(self, index: int, name: str) -> list[int]:
        return np.atleast_1d(self._minima[0, index, self._rows[name]]).astype(np.int64).tolist()


def cases(volume: Volume, hw: Generated, flows: Sequence[Flow]) -> list[Case]:
    """A block takes whole kernel rows, or a part of one."""
    rows, cols = volume.y.kernel, volume.x.kernel
    found = []
    for flow in flows:
        widest = most_taps(hw, flow)
        found += [Case(flow, taps, cols) for taps in _divisors(rows, rows) if cols <= widest]
        found += [Case(flow, 1, taps) for taps in _divisors(cols, min(widest, cols - 1))]
    found = [case for case in found if largest_fold(hw, *case).depth and _repays_stack(volume, hw, case)]
    return found[:1] if _as_published(volume, hw, found[0]) else found


def _repays_stack(volume: Volume, hw: Generated, case: Case) -> bool:
    """If stacked, whether it takes fewer passes over the filters than its kernel rows would one by one."""
    if case.stack == 1 or volume.depthwise:
        return True
    return ceil_div(volume.filters, hw.rows // case.stack) < case.stack * ceil_div(volume.filters, hw.rows)


def _as_published(volume: Volume, hw: Generated, case: Case) -> bool:
    """The reserved layout splits neither the kernel nor a fold, if one fold's operands fit the scratchpad."""
    if case != ("reserved", volume.y.kernel, volume.x.kernel):
        return False
    window = volume.y.reach(1, case.kernel_rows) * volume.x.reach(1, case.kernel_cols)
    channels = largest_fold(hw, *case).depth // (case.kernel_rows * case.kernel_cols)
    return max(window * channels, hw.pes) * hw.format.bytes <= hw.bank_bytes


def block_sizes(length: int, fold: int, most: int, *, whole_folds: bool = False) -> Ints:
    """For each number of trips, the fewest whole folds that give it; and the powers of two below a fold."""
    folds = ceil_div(length, fold)
    counts = np.arange(1, min(folds, ceil_div(most, fold)) + 1)
    whole = counts[ceil_div(folds, ceil_div(folds, counts)) == counts] * fold
    parts = 1 << np.arange(0 if whole_folds else (fold - 1).bit_length())
    sizes = np.array(sorted({min(size, length) for size in (*parts.tolist(), *whole.tolist())}))
    return _thinned(sizes[sizes <= most], MOST_SIZES)


def _widths(length: int, fold: int, most: int, *, whole_folds: bool) -> Ints:
    """`block_sizes` of filters or channels. Very wide blocks serve only layers that the bus limits, where
    they nearly tie, and each would have to be timed.
    """
    sizes = block_sizes(length, fold, most, whole_folds=whole_folds)
    narrow = sizes <= max(NARROW_FOLDS * fold, NARROW_WIDTH)
    return np.concatenate([sizes[narrow], _thinned(sizes[~narrow], MOST_WIDE_SIZES)])


def _thinned(sizes: Ints, most: int) -> Ints:
    """At most `most` of these ascending sizes, in about equal ratios, with the first and the last."""
    if len(sizes) <= most:
        return sizes
    places = sizes.searchsorted(np.geomspace(sizes[0], sizes[-1], most).round())
    return sizes[sorted(set(places.tolist()))]


def pixel_options(volume: Volume, hw: Generated, case: Case) -> Columns:
    fold, most = largest_fold(hw, *case).pixels, hw.accumulator_words
    windows = (Window(volume.images, volume.images), volume.y, volume.x)
    # Only in a single row do whole folds line up with the columns.
    unit = fold if volume.y.outputs == volume.x.pool == 1 and case.flow in ("os", "is") else 1
    rows, cols = (
        window.unpooled(block_sizes(window.pooled(window.outputs), step, window.pooled(most)))
        for window, step in ((volume.y, 1), (volume.x, unit))
    )
    if min(len(rows), len(cols)) > 1:
        rows, cols = _thinned(rows, MOST_IMAGE_SIZES), _thinned(cols, MOST_IMAGE_SIZES)
    images = block_sizes(volume.images, 1, most // (volume.y.outputs * volume.x.outputs))[1:]
    images, halo = images if case.stack == 1 else images[:0], case.stack - 1
    row, col = np.nonzero(cols <= most // rows[:, None])
    row, col = (np.concatenate([index, np.full(len(images), index[-1])]) for index in (row, col))
    block = np.stack(
        [np.concatenate([np.ones(len(row) - len(images), np.int64), images]), rows[row], cols[col]]
    )
    pixels = block.prod(axis=0)
    order = np.argsort(pixels, kind="stable")
    block, pixels = block[:, order], pixels[order]
    y = _along(volume.y, tuple(rows.tolist()), case.kernel_rows)[:, row[order]]
    x = _along(volume.x, tuple(cols.tolist()), case.kernel_cols)[:, col[order]]
    (y_loaded, y_first, y_extent, y_borders, _), (x_loaded, x_first, x_extent, x_borders, x_spacing) = y, x

    lengths, overlaps = np.array([[[window.outputs], [window.overlap]] for window in windows]).swapaxes(0, 1)
    trips = ceil_div(lengths - overlaps, block - overlaps)
    last = lengths - (trips - 1) * (block - overlaps)
    # Four kinds of block: whole or short in images or rows (never both), and whole or short in columns.
    outer = np.where(block[0] > 1, 0, 1), np.arange(len(pixels))
    kinds = list(
        product(
            ((block[outer] + halo, trips[outer] - 1), (last[outer] + halo, 1)),
            ((block[2], trips[2] - 1), (last[2], 1)),
        )
    )
    # The cycles of port a that a row of pixels takes, and the reads among them all that miss the padding.
    if shifts(hw, case.flow):
        kinds = [(down, (shift.row_taps(volume.x, case.kernel_cols, size), n)) for down, (size, n) in kinds]
        reads = [shift.real_reads(volume.x, size, case.kernel_cols) for size in cols.tolist()]
    else:
        reads = [shift.real_taps(volume.x, size) for size in cols.tolist()]
    rows_read = np.array([shift.real_taps(volume.y, size) for size in rows.tolist()])[row[order]]
    sizes = np.stack([pixels // (block[outer] * block[2]) * a * b for (a, _), (b, _) in kinds])
    counts = np.stack([trips.prod(axis=0) // (trips[outer] * trips[2]) * a * b for (_, a), (_, b) in kinds])
    folds = _folds(sizes, counts, fold if case.flow in ("os", "is") else int(sizes.max()))
    computed = lengths + (trips - 1) * overlaps
    return {
        "block": block,
        "size": pixels,
        "last": last.prod(axis=0),
        "last_results": last[0] * volume.y.pooled(last[1]) * volume.x.pooled(last[2]),
        "computed": computed.prod(axis=0),
        "streamed": computed[0] * (computed[1] + trips[1] * halo) * computed[2],
        "crowded": (last[2] < hw.sum_turnaround) & (halo > 0),
        "slots": (sizes * counts).sum(axis=0),
        "first_slots": sizes[0],
        "last_slots": sizes[-1],
        "reads": volume.images * (y_loaded if halo else rows_read) * np.array(reads)[col[order]],
        "loaded": volume.images * y_loaded * x_loaded,
        "first_loaded": block[0] * y_first * x_first,
        "local": block[0] * y_extent * x_extent,
        "border_steps": y_borders * x_borders,
        "spaced": x_spacing > 1,
        "unpacked": ~packs_taps(volume, case.kernel_cols, volume.channels, x_spacing)
        & (not shifts(hw, case.flow)),
        **_trips(trips.prod(axis=0)),
        **folds,
    }


def filter_options(volume: Volume, hw: Generated, case: Case) -> Columns:
    fold, length = largest_fold(hw, *case).filters, volume.filters
    most = min(hw.accumulator_words, hw.post_filters) if volume.setting.post else hw.accumulator_words
    unit = hw.accumulator_lanes if case.flow == "is" else fold
    size = _widths(length, unit, most, whole_folds=_as_published(volume, hw, case))
    if case.stack > 1:
        # Its folds are seldom whole beats, which can matter more.
        size = np.union1d(size, _widths(length, hw.bus_bytes // hw.format.bytes, most, whole_folds=True))
    trips = ceil_div(length, size)
    last = length - (trips - 1) * size
    pitch = sum_pitch(hw, case.flow, size)
    sizes, counts = np.stack([size, last]), np.stack([trips - 1, np.ones_like(trips)])
    post, size_bytes = volume.setting.post, sizes * result_bytes(hw, volume.setting.post)
    contiguous = (pitch == volume.c.cols) & (not post)
    row = volume.c.cols * result_bytes(hw, post), volume.x.pooled(volume.x.outputs)
    beats = np.where(contiguous, size_bytes / hw.bus_bytes, _mean_beats(hw.bus_bytes, size_bytes, *row))
    beats = beats * (1 + volume.setting.residual)
    slice_bytes, pace = hw.post_width * hw.format.bytes, slice_cycles(volume, hw) * post
    posting = _mean_beats(slice_bytes, size_bytes, *row) * pace
    last_storing = np.maximum(
        np.minimum(beats, ceil_div(size_bytes, hw.bus_bytes) * (1 + volume.setting.residual)),
        ceil_div(sizes, hw.post_width) * pace,
    )
    return {
        "size": size,
        "last": last,
        "pitch": pitch,
        "pixel_beats": (beats * counts).sum(axis=0),
        "pixel_posting": (posting * counts).sum(axis=0),
        "last_pixel_storing": last_storing[1],
        "parameter_beats": (parameter_beats(hw, sizes) * counts).sum(axis=0) * post,
        **_pieces(volume, hw, sizes, counts),
        **_trips(trips),
        **_folds(sizes, counts, fold),
    }


def channel_options(volume: Volume, hw: Generated, case: Case) -> Columns:
    """Kinds of pass come twice: with the taps of a kernel row packed where they can be, then never."""
    fold, length = largest_fold(hw, *case).depth, volume.channels
    taps = case.kernel_rows * case.kernel_cols
    kernel_trips = volume.y.kernel * volume.x.kernel // taps
    by_channel, element = case.flow in LAYOUTS, hw.format.bytes
    # The fewest channels that fill whole folds.
    unit = fold // gcd(fold, taps if case.flow == "reserved" else case.kernel_cols if by_channel else 1)
    size = _widths(
        length,
        unit,
        max(hw.scratchpad_bytes // (taps * element), 1),
        whole_folds=_as_published(volume, hw, case),
    )
    trips = ceil_div(length, size)
    last = length - (trips - 1) * size
    sizes, counts = np.stack([size, last]), np.stack([trips - 1, np.ones_like(trips)])
    columns = {
        "size": size,
        "depth": size * taps,
        "last_depth": last * taps,
        **_pieces(volume, hw, sizes, counts),
        **_trips(trips * kernel_trips),
    }
    packed, pace, read = np.where(size == length, case.kernel_cols, 1), np.ones_like(size), sizes
    if by_channel:
        rows = shift.fold_rows(*case, size, fold)
        packed, pace = rows * case.kernel_cols, shift.tap_cycles(case.flow, volume.x, case.kernel_cols, rows)
        read = np.where(rows > 1, sizes, shift.channels_read(sizes, case.kernel_cols, fold))
    columns |= {"pace": pace, "reads": (read * counts).sum(axis=0)}
    for name, taps_per_run in (("packed", packed), ("unpacked", 1)):
        run, runs, blocks = sizes * taps_per_run, taps // (taps_per_run * case.stack), counts * kernel_trips
        ending = (run - 1) % fold + 1
        leading = ((run - ending) // fold * runs * blocks).sum(axis=0)
        # Whole chunks, the ends of runs, and then the ends of a block's last run.
        columns[f"{name}_sizes"] = np.stack([np.full_like(size, fold), *ending, *ending])
        columns[f"{name}_counts"] = np.stack([leading, *(blocks * (runs - 1)), *blocks])
        columns[f"{name}_folds"] = columns[f"{name}_counts"].sum(axis=0)
    return columns


def _pieces(volume: Volume, hw: Generated, sizes: Ints, counts: Ints) -> Columns:
    """Where an operand's elements lie along this axis: whether a block cuts the input's pixels apart,
    and the beats that then carry the whole axis.
    """
    element, x = hw.format.bytes, volume.x
    each_once = x.kernel == x.stride == x.pool == 1 and not x.padded
    pixel = _mean_beats(hw.bus_bytes, sizes * element, volume.a.cols * element, x.outputs if each_once else 1)
    return {
        "in_pieces": sizes[0] != volume.a.cols,
        "input_beats": (pixel * counts).sum(axis=0),
        "piece_beats": (ceil_div(sizes * element, hw.bus_bytes) * counts).sum(axis=0),
    }


def _mean_beats(bus: int, size: Ints, pitch: int, count: int) -> Floats:
    """At least this many carry each of `count` pieces, `pitch` apart: they cannot all start on a beat."""
    step = gcd(bus, pitch)
    aligned, cycling = ceil_div(size, bus), 1 + (ceil_div(size, step) - 1) * step / bus
    return cycling - (cycling - aligned) * (count % (bus // step)) / count


def _trips(trips: Ints) -> Columns:
    return {"trips": trips, "single": trips == 1, "several": trips > 1}


def _folds(sizes: Ints, counts: Ints, fold: int) -> Columns:
    """Blocks of these sizes and counts, as whole folds and then what each kind of block has left over."""
    rest = (sizes - 1) % fold + 1
    fold_counts = np.stack([((sizes - rest) // fold * counts).sum(axis=0), *counts])
    fold_sizes = np.stack([np.full_like(rest[0], fold), *rest])
    return {"fold_sizes": fold_sizes, "fold_counts": fold_counts, "folds": fold_counts.sum(axis=0)}


@lru_cache(maxsize=256)
def _along(window: Window, blocks: tuple[int, ...], taps: int) -> Ints:
    """By block size: inputs loaded in all and by the first block, extent, border steps and spacing."""
    rows = []
    for block in blocks:
        spacing = window.spacing(block, taps)
        extent = window.extent(block, taps, spacing)
        first = max(min(extent - window.pad, window.size), 0)
        rows.append(
            (loaded_inputs(window, block, taps), first, extent, window.border_steps(block, taps), spacing)
        )
    return np.array(rows).T


def _divisors(number: int, most: int) -> list[int]:
    small = [divisor for divisor in range(1, isqrt(number) + 1) if number % divisor == 0]
    divisors = np.array(sorted({*small, *(number // divisor for divisor in small)}))
    return _thinned(divisors[divisors <= most], MOST_KERNEL_SIZES)[::-1].tolist()

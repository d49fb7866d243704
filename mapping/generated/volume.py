"""A layer as the accelerator sees it: a convolution over channels-last tensors. A GEMM is one image row."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from math import gcd
from typing import Any, NamedTuple

from gridfold.workload.errors import InputError
from gridfold.workload.setting import ALONE, Setting, Strides
from gridfold.workload.shapes import Conv, Gemm, Shape

# Each step that meets padding in its own way is timed on its own. These limits keep that quick.
MAX_PADDED_SPAN = 4096
MAX_PADDED_TAPS = 16_384
MAX_BORDER_STEPS = 100_000


def ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


def round_up(a: Any, multiple: Any) -> Any:
    return ceil_div(a, multiple) * multiple


class Placement(NamedTuple):
    """Where a block's windows lie: `before` is minus the padding ahead of them, and `room` the image left.

    Both stop counting once they no longer matter, so all blocks away from the borders are alike.
    """

    outputs: int
    before: int
    room: int


@dataclass(frozen=True)
class Window:
    """One spatial axis: `kernel` taps slide over `size` inputs, from `pad` ahead of them, `outputs` times.

    A block holds whole windows of the pool, so blocks overlap as those do. Outputs in the pool's padding
    are computed like any other, and then ignored.
    """

    size: int = 1
    outputs: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0
    pool: int = 1
    pool_stride: int = 1

    def pooled(self, outputs: Any) -> Any:
        return (outputs - self.pool) // self.pool_stride + 1

    def unpooled(self, results: Any) -> Any:
        return (results - 1) * self.pool_stride + self.pool

    @property
    def overlap(self) -> int:
        return self.pool - self.pool_stride

    def blocks(self, block: int) -> list[tuple[int, int, int]]:
        """The whole blocks and then any short one, as (first output, count, outputs)."""
        whole, rest = divmod(self.outputs - self.overlap, block - self.overlap)
        return [(0, whole, block), (whole * (block - self.overlap), 1, rest + self.overlap)][: 1 + bool(rest)]

    def reach(self, outputs: int, taps: int) -> int:
        return (outputs - 1) * self.stride + (taps - 1) * self.dilation + 1

    @cached_property
    def padded(self) -> bool:
        return self.pad > 0 or self.reach(self.outputs, self.kernel) > self.size

    def spacing(self, outputs: int, taps: int) -> int:
        """The distance between the inputs that blocks of this size load: it skips those never used."""
        if self.padded:
            return 1
        return gcd(self.stride * (outputs > 1), self.dilation * (taps > 1)) or 1

    def extent(self, outputs: int, taps: int, spacing: int) -> int:
        return (self.reach(outputs, taps) - 1) // spacing + 1

    def border_steps(self, block: int, taps: int) -> int:
        """At most how many pairs of a block and a part of the kernel differ in the padding they meet."""
        if not self.padded:
            return 1
        at_each_border = ceil_div(self.reach(block, self.kernel), (block - self.overlap) * self.stride)
        return min(sum(count for _, count, _ in self.blocks(block)), 2 * at_each_border + 3) * (
            self.kernel // taps
        )

    def placements(self, block: int) -> list[tuple[Placement, int]]:
        """The blocks in order, as runs of (placement, count)."""
        (_, whole, _), *short = self.blocks(block)
        step, reach = (block - self.overlap) * self.stride, self.reach(block, self.kernel)
        runs, index = [], 0
        while index < whole + len(short):
            start = index * step - self.pad
            if start <= -reach:
                alike = (-reach - start) // step + 1
            elif start >= self.size:
                alike = whole
            else:
                alike = (self.size - reach - start) // step + 1 if start >= 0 else 1
            count = max(min(alike, whole - index), 1)
            before, room = max(min(start, 0), -reach), max(min(self.size - start, reach), 0)
            runs.append((Placement(block if index < whole else short[0][2], before, room), count))
            index += count
        return runs

    def clip(self, place: Placement, first_tap: int, taps: int, spacing: int) -> tuple[int, int]:
        """How many inputs of a block are padding ahead of the image, and how many are image."""
        extent, shift = self.extent(place.outputs, taps, spacing), first_tap * self.dilation
        if not self.padded:
            return 0, extent
        skipped = max(-place.before - shift, 0)
        return skipped, max(min(extent, place.room - shift) - skipped, 0)


def covered(first: int, count: int, step: int, length: int, low: int, high: int) -> int:
    """How much of `count` spans of `length`, `step` apart from `first` on, lies from `low` up to `high`."""

    def past_zero(start: int) -> int:
        """The sum of the positive ones among the `count` positions from `start`."""
        skipped = min(max(ceil_div(-start, step), 0), count)
        return (count - skipped) * (2 * start + (skipped + count - 1) * step) // 2

    def below(start: int) -> int:
        return past_zero(start - low) - past_zero(start - high)

    return below(first + length) - below(first)


@lru_cache(maxsize=4096)
def loaded_inputs(window: Window, block: int, taps: int) -> int:
    """The inputs along this axis that all its blocks load, halos counted each time."""
    spacing, step = window.spacing(block, taps), (block - window.overlap) * window.stride
    kinds = window.blocks(block)
    if not window.padded:
        return window.kernel // taps * sum(n * window.extent(size, taps, spacing) for _, n, size in kinds)
    return sum(
        covered(start + first * window.stride, count, step, window.reach(size, taps), 0, window.size)
        for start in range(-window.pad, window.kernel * window.dilation - window.pad, taps * window.dilation)
        for first, count, size in kinds
    )


def is_depthwise(shape: Shape) -> bool:
    """Whether each filter has one channel of its own, and neighbouring ones lie side by side."""
    setting = shape.setting
    side_by_side = all(each is None or each.groups == 1 for each in (setting.a, setting.c))
    return (
        isinstance(shape, Conv) and shape.c == shape.k == shape.groups > 1 and side_by_side and not setting.b
    )


def _dense(groups: int, width: int, rows: int, cols: int) -> Strides:
    pixel = groups * width
    return Strides(groups=width, images=rows * cols * pixel, rows=cols * pixel, cols=pixel)


def _as_one_row(strides: Strides, shape: Conv) -> Strides | None:
    """The strides of all pixels taken as one row, if they are evenly spaced."""
    axes = [
        (n, step)
        for n, step in ((shape.w, strides.cols), (shape.h, strides.rows), (shape.n, strides.images))
        if n > 1
    ]
    if any(n * step != outer for (n, step), (_, outer) in pairwise(axes)):
        return None
    return replace(strides, images=0, rows=0, cols=axes[0][1] if axes else strides.cols)


def _window(shape: Conv, axis: int) -> Window:
    size, outputs, taps = ((shape.h, shape.p, shape.r), (shape.w, shape.q, shape.s))[axis]
    window = Window(size, outputs, taps, shape.stride[axis], shape.dilation[axis], shape.pad[axis])
    if pool := shape.setting.pool:
        window = replace(window, pool=pool.kernel[axis], pool_stride=pool.stride[axis])
        pad = window.pad + pool.pad[axis] * window.stride
        window = replace(window, outputs=window.unpooled(pool.outputs[axis]), pad=pad)
    if window.padded and (span := window.reach(1, window.kernel)) > MAX_PADDED_SPAN:
        raise InputError(f"with padding, a dilated kernel may span {MAX_PADDED_SPAN:,}; got {span:,}")
    return window


@dataclass(frozen=True)
class Volume:
    """`channels` and `filters` are per group, and `a` and `c` are the strides of the input and the output.

    A `depthwise` volume has one group, whose filters each read a channel of their own.
    """

    groups: int
    images: int
    y: Window
    x: Window
    channels: int
    filters: int
    a: Strides
    c: Strides
    setting: Setting = ALONE
    depthwise: bool = False
    # The rows and columns of sums that are not the pool's padding.
    sums: tuple[int, int] = (1, 1)

    @classmethod
    def of(cls, shape: Shape, *, depthwise: bool = False) -> "Volume":
        setting = shape.setting
        if isinstance(shape, Gemm):
            shape = Conv(c=shape.k, h=1, w=shape.m, k=shape.n, r=1, s=1, setting=setting)
        groups, images, sums = shape.groups, shape.n, (shape.p, shape.q)
        channels, filters, y, x = shape.c // groups, shape.k // groups, _window(shape, 0), _window(shape, 1)
        if (y.padded or x.padded) and (taps := shape.r * shape.s) > MAX_PADDED_TAPS:
            raise InputError(f"with padding, a kernel may have {MAX_PADDED_TAPS:,} taps; got {taps:,}")
        a = setting.a or _dense(groups, channels, shape.h, shape.w)
        c = setting.c or _dense(groups, filters, *shape.result_size[2:])
        is_pointwise = (
            (shape.r, shape.s, *shape.stride) == (1, 1, 1, 1) and not any(shape.pad) and not setting.pool
        )
        if is_pointwise and (a_row := _as_one_row(a, shape)) and (c_row := _as_one_row(c, shape)):
            pixels = images * shape.h * shape.w
            images, y, x, a, c, sums = 1, Window(), Window(pixels, pixels), a_row, c_row, (1, pixels)
        if depthwise:
            groups, filters = 1, groups
        return cls(groups, images, y, x, channels, filters, a, c, setting, depthwise, sums)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The length of each of `descriptor.AXES`."""
        return {
            "groups": self.groups,
            "images": self.images,
            "rows": self.y.outputs,
            "cols": self.x.outputs,
            "filters": self.filters,
            "kernel_rows": self.y.kernel,
            "kernel_cols": self.x.kernel,
            "channels": self.channels,
        }

    @property
    def result_pixels(self) -> int:
        return self.images * self.y.pooled(self.y.outputs) * self.x.pooled(self.x.outputs)

    @property
    def pool_taps(self) -> int:
        return self.y.pool * self.x.pool

    @property
    def inputs(self) -> int:
        """The channels of a group's input."""
        return self.filters if self.depthwise else self.channels

    @property
    def depth(self) -> int:
        """The length of the reduction."""
        return self.y.kernel * self.x.kernel * self.channels

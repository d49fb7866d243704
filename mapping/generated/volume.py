"""A layer as the accelerator sees it: a convolution over channels-last tensors. A GEMM is one image row."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import gcd
from typing import Any, NamedTuple

from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Gemm, Shape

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
    """One spatial axis: `kernel` taps slide over `size` inputs, from `pad` ahead of them, `outputs` times."""

    size: int = 1
    outputs: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0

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
        at_each_border = ceil_div(self.reach(block, self.kernel), block * self.stride)
        return min(ceil_div(self.outputs, block), 2 * at_each_border + 3) * (self.kernel // taps)

    def placements(self, block: int) -> list[tuple[Placement, int]]:
        """The blocks in order, as runs of (placement, count)."""
        whole, rest = divmod(self.outputs, block)
        step, reach = block * self.stride, self.reach(block, self.kernel)
        runs, index = [], 0
        while index < whole + bool(rest):
            start = index * step - self.pad
            if start <= -reach:
                alike = (-reach - start) // step + 1
            elif start >= self.size:
                alike = whole
            else:
                alike = (self.size - reach - start) // step + 1 if start >= 0 else 1
            count = max(min(alike, whole - index), 1)
            before, room = max(min(start, 0), -reach), max(min(self.size - start, reach), 0)
            runs.append((Placement(block if index < whole else rest, before, room), count))
            index += count
        return runs

    def clip(self, place: Placement, first_tap: int, taps: int, spacing: int) -> tuple[int, int]:
        """How many inputs of a block are padding ahead of the image, and how many are image."""
        extent, shift = self.extent(place.outputs, taps, spacing), first_tap * self.dilation
        if not self.padded:
            return 0, extent
        skipped = max(-place.before - shift, 0)
        return skipped, max(min(extent, place.room - shift) - skipped, 0)


@lru_cache(maxsize=4096)
def loaded_inputs(window: Window, block: int, taps: int) -> int:
    """The inputs along this axis that all its blocks load, halos counted each time."""
    spacing, step = window.spacing(block, taps), block * window.stride
    whole, rest = divmod(window.outputs, block)
    kinds = [(0, whole, block), (whole * step, 1, rest)][: 1 + bool(rest)]
    if not window.padded:
        return window.kernel // taps * sum(n * window.extent(size, taps, spacing) for _, n, size in kinds)

    def past_zero(first: int, count: int) -> int:
        """The sum of the positive ones among `count` positions, `step` apart."""
        skipped = min(max(ceil_div(-first, step), 0), count)
        return (count - skipped) * (2 * first + (skipped + count - 1) * step) // 2

    def image_below(first: int, count: int) -> int:
        return past_zero(first, count) - past_zero(first - window.size, count)

    return sum(
        image_below(start + offset + window.reach(size, taps), count) - image_below(start + offset, count)
        for start in range(-window.pad, window.kernel * window.dilation - window.pad, taps * window.dilation)
        for offset, count, size in kinds
    )


@dataclass(frozen=True)
class Volume:
    """`channels` and `filters` are per group."""

    groups: int
    images: int
    y: Window
    x: Window
    channels: int
    filters: int

    @classmethod
    def of(cls, shape: Shape) -> "Volume":
        if isinstance(shape, Gemm):
            return cls(1, 1, Window(), Window(shape.m, shape.m), shape.k, shape.n)
        images = shape.n
        y = Window(shape.h, shape.p, shape.r, shape.stride[0], shape.dilation[0], shape.pad[0])
        x = Window(shape.w, shape.q, shape.s, shape.stride[1], shape.dilation[1], shape.pad[1])
        if (shape.r, shape.s, *shape.stride) == (1, 1, 1, 1) and not any(shape.pad):
            pixels = images * shape.h * shape.w
            images, y, x = 1, Window(), Window(pixels, pixels)
        for window in (y, x):
            if window.padded and (span := window.reach(1, window.kernel)) > MAX_PADDED_SPAN:
                raise InputError(f"with padding, a dilated kernel may span {MAX_PADDED_SPAN:,}; got {span:,}")
        if (y.padded or x.padded) and (taps := shape.r * shape.s) > MAX_PADDED_TAPS:
            raise InputError(f"with padding, a kernel may have {MAX_PADDED_TAPS:,} taps; got {taps:,}")
        return cls(shape.groups, images, y, x, shape.c // shape.groups, shape.k // shape.groups)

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
    def pixels(self) -> int:
        return self.images * self.y.outputs * self.x.outputs

    @property
    def depth(self) -> int:
        """The length of the reduction."""
        return self.y.kernel * self.x.kernel * self.channels

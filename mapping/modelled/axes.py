"""A layer's loop axes, sorted into the three classes that act as a GEMM's m, n and k."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod

from gridfold.mapping.nest import REUSE_AXIS, TENSORS, Tensor
from gridfold.workload.shapes import Gemm, Shape

# The class of a convolution's group axis, which indexes every tensor.
GROUPS = "g"

# What an axis is cut into, as (extent, how many).
Pieces = list[tuple[int, int]]


@dataclass(frozen=True)
class Window:
    """An output axis and a kernel axis that index one dimension of the input together."""

    output: str
    kernel: str
    stride: int
    dilation: int

    def extent(self, outputs: int, taps: int) -> int:
        """The input rows that a tile needs. Rows that the stride skips are left out."""
        span = (taps - 1) * self.dilation + 1
        return (outputs - 1) * min(self.stride, span) + span


@dataclass(frozen=True)
class Axes:
    sizes: dict[str, int]
    classes: dict[str, str]
    windows: tuple[Window, ...] = ()

    @cached_property
    def sizes_of(self) -> dict[Tensor, int]:
        """Each tensor's elements. A convolution's input includes its padding."""
        return {tensor: self.tile_elements(tensor, self.sizes) for tensor in TENSORS}

    def reusing(self, tensor: Tensor) -> list[str]:
        """The axes that do not index `tensor`."""
        return [axis for axis, kind in self.classes.items() if kind == REUSE_AXIS[tensor]]

    def spread_under(self, limit: str) -> list[str]:
        """The axes whose splits count against the spatial limit of a GEMM axis. Groups count as n."""
        return [axis for axis, kind in self.classes.items() if ("n" if kind == GROUPS else kind) == limit]

    def elements(self, tensor: Tensor, tiles: Mapping[str, Pieces]) -> int:
        """The elements of `tensor` summed over a grid of tiles."""
        windows = self.windows if tensor == "a" else ()
        apart = {*self.reusing(tensor), *(axis for w in windows for axis in (w.output, w.kernel))}
        lengths = [
            sum(extent * count for extent, count in tiles[axis]) for axis in self.sizes if axis not in apart
        ]
        lengths += [
            sum(
                window.extent(outputs, taps) * output_tiles * kernel_tiles
                for outputs, output_tiles in tiles[window.output]
                for taps, kernel_tiles in tiles[window.kernel]
            )
            for window in windows
        ]
        return prod(lengths)

    def tile_elements(self, tensor: Tensor, extents: Mapping[str, int]) -> int:
        return self.elements(tensor, {axis: [(extent, 1)] for axis, extent in extents.items()})


def axes_of(shape: Shape) -> Axes:
    """A convolution's k and c are those of one group."""
    if isinstance(shape, Gemm):
        return Axes({"m": shape.m, "n": shape.n, "k": shape.k}, {"m": "m", "n": "n", "k": "k"})
    by_class = {
        "m": {"n": shape.n, "p": shape.p, "q": shape.q},
        "n": {"k": shape.k // shape.groups},
        "k": {"c": shape.c // shape.groups, "r": shape.r, "s": shape.s},
        GROUPS: {"g": shape.groups},
    }
    return Axes(
        {axis: size for sizes in by_class.values() for axis, size in sizes.items()},
        {axis: kind for kind, sizes in by_class.items() for axis in sizes},
        tuple(map(Window, "pq", "rs", shape.stride, shape.dilation)),
    )

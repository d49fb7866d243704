"""Cuts a layer that exceeds a device's memory into parts, each with a box of the layer's results.

The reduction is never cut, since the host adds no partial sums.
"""

from dataclasses import replace
from itertools import product
from math import prod
from typing import NamedTuple

from gridfold.arch.descriptor import DESCRIPTOR_ALIGNMENT, DESCRIPTOR_BYTES
from gridfold.arch.formats import SUM_BYTES
from gridfold.arch.post import PARAMETER_BYTES
from gridfold.workload.errors import InputError
from gridfold.workload.shapes import Conv, Gemm, Shape

MAX_PARTS = 2**16
ALL = slice(None)


class Part(NamedTuple):
    """`a`, `b` and `c` index the layer's tensors, as `shape.tensors` lays them out. `c[1]` is the filters."""

    shape: Shape
    a: tuple[slice, ...]
    b: tuple[slice, ...]
    c: tuple[slice, ...]


def least_bytes(shape: Shape, element: int) -> int:
    """What the layer takes if its mapping adds no filler to the weights."""
    a, b, _ = (prod(sizes) * element for sizes in shape.tensors.values())
    setting = shape.setting
    c = prod(shape.result_size) * (element if setting.post else SUM_BYTES)
    tensors = [a, b, c, c * setting.residual, shape.result_size[1] * PARAMETER_BYTES * setting.post]
    return DESCRIPTOR_BYTES + sum(size + -size % DESCRIPTOR_ALIGNMENT for size in tensors)


def split(shape: Shape, element: int, room: int) -> list[Part]:
    """Dense parts whose `least_bytes` are within `room`. Those that share their weights come together."""
    shape = replace(shape, setting=replace(shape.setting, a=None, b=None, c=None))
    if isinstance(shape, Gemm):
        whole, least = [shape.n, shape.m], [1, 1]
    else:
        _, _, rows, cols = shape.result_size
        whole = [shape.groups, shape.k // shape.groups, shape.n, rows, cols]
        # A part cannot be all padding.
        least = [1, 1, 1, *(whole[3 + axis] if _pads_a_whole_window(shape, axis) else 1 for axis in (0, 1))]

    def typical(sizes: list[int]) -> int:
        """The bytes of a part in the middle. Uneven padding can make another a little larger."""
        box = [slice((all_ - size) // 2, (all_ + size) // 2) for all_, size in zip(whole, sizes, strict=True)]
        return least_bytes(_part(shape, box).shape, element)

    sizes = whole
    while True:
        if (most := typical(sizes)) <= room:
            parts = _tiles(shape, whole, sizes)
            if (most := max(least_bytes(each, element) for each in {part.shape for part in parts})) <= room:
                return parts
        # A group's filters are cut only once the groups are, so that a part's filters are neighbours.
        axes = [axis for axis, size in enumerate(sizes) if size > least[axis]]
        axes = [axis for axis in axes if not (isinstance(shape, Conv) and axis == 1 and sizes[0] > 1)]
        if not axes:
            raise InputError(f"even its smallest part takes {most:,} bytes, and there is room for {room:,}")
        sizes = min(([*sizes[:axis], -(-sizes[axis] // 2), *sizes[axis + 1 :]] for axis in axes), key=typical)


def _tiles(shape: Shape, whole: list[int], sizes: list[int]) -> list[Part]:
    starts = [range(0, all_, size) for all_, size in zip(whole, sizes, strict=True)]
    if (count := prod(map(len, starts))) > MAX_PARTS:
        raise InputError(f"it would run in {count:,} parts on this device; the limit is {MAX_PARTS:,}")
    cuts = [[slice(start, min(start + each.step, each.stop)) for start in each] for each in starts]
    return [_part(shape, list(box)) for box in product(*cuts)]


def _pads_a_whole_window(shape: Conv, axis: int) -> bool:
    return max(shape.pad[axis], shape.pad[axis + 2]) > ((shape.r, shape.s)[axis] - 1) * shape.dilation[axis]


def _count(part: slice) -> int:
    return part.stop - part.start


def _part(shape: Shape, box: list[slice]) -> Part:
    if isinstance(shape, Gemm):
        n, m = box
        return Part(replace(shape, m=_count(m), n=_count(n)), (m, ALL), (ALL, n), (m, n))
    groups, own, images, *results = box
    per_group, depth = shape.k // shape.groups, shape.c // shape.groups
    filters = slice(groups.start * per_group + own.start, (groups.stop - 1) * per_group + own.stop)
    channels = slice(groups.start * depth, groups.stop * depth)
    (rows, top, bottom, pool_top), (cols, left, right, pool_left) = (
        _inputs(shape, axis, wanted) for axis, wanted in enumerate(results)
    )
    pool = shape.setting.pool
    pool = pool and replace(pool, pad=(pool_top, pool_left), outputs=(_count(results[0]), _count(results[1])))
    sizes = {"n": images, "c": channels, "h": rows, "w": cols, "k": filters, "groups": groups}
    part = replace(
        shape,
        **{name: _count(size) for name, size in sizes.items()},
        pad=(top, left, bottom, right),
        setting=replace(shape.setting, pool=pool),
    )
    return Part(part, (images, channels, rows, cols), (filters,), (images, filters, *results))


def _inputs(shape: Conv, axis: int, wanted: slice) -> tuple[slice, int, int, int]:
    """The inputs along `axis` that these results need, the padding on each side, and the pool's."""
    size, pool = (shape.h, shape.w)[axis], shape.setting.pool
    if _count(wanted) == shape.result_size[2 + axis]:
        return slice(0, size), shape.pad[axis], shape.pad[axis + 2], pool.pad[axis] if pool else 0
    pool_pad = 0
    if pool:
        sums = (shape.p, shape.q)[axis]
        wanted, pool_pad, _ = _reach(wanted, pool.stride[axis], pool.kernel[axis], pool.pad[axis], sums)
    span = ((shape.r, shape.s)[axis] - 1) * shape.dilation[axis] + 1
    return *_reach(wanted, shape.stride[axis], span, shape.pad[axis], size), pool_pad


def _reach(windows: slice, stride: int, span: int, pad: int, size: int) -> tuple[slice, int, int]:
    """What the windows cover of `size` elements, and how far they reach past each end."""
    start, stop = windows.start * stride - pad, (windows.stop - 1) * stride - pad + span
    return slice(max(start, 0), min(stop, size)), max(-start, 0), max(stop - size, 0)

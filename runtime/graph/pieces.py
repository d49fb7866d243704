"""Cuts a product into the pieces that one descriptor each can run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.runtime.graph.products import Product
from gridfold.runtime.graph.views import View
from gridfold.runtime.graph.windows import Axis, Phase, transposed_phases

ALL = slice(None)
PIXEL_AXES = 3


class Piece(NamedTuple):
    """The views have the axes of a `Job`'s. Without `a`, no tap reaches these outputs.

    `filters` has, by group and filter, an index into the output's channels. `zeros` are a's and b's.
    """

    a: View | None
    b: View
    c: View
    axes: Sequence[Axis]
    filters: NDArray[np.intp]
    zeros: Sequence[int]


class _Loop(NamedTuple):
    """A size, and its stride in each tensor."""

    size: int = 1
    a: int = 0
    b: int = 0
    c: int = 0


def as_images(view: View, groups: int) -> View | None:
    """A convolution's input or output with a `Job`'s axes, if a descriptor can walk it."""
    images, channels, *pixels = view.shape
    split = view.reshaped((images, groups, channels // groups, *(1, *pixels)[-2:]))
    return split if split and split.is_strided and split.is_contiguous(2) else None


def as_pixels(view: View, order: Sequence[int]) -> View | None:
    """Any tensor as one row of pixels, with a group for each index of the last axis in `order`."""
    channels = view.shape[order[-1]]
    row = view.transposed(order).reshaped((1, 1, int(np.prod(view.shape)) // channels, channels))
    return row and as_images(row.transposed((0, 3, 1, 2)), channels)


def convolution_pieces(layer: Product, a: View, weights: View, c: View) -> Iterator[Piece]:
    """One for each phase of a transposed convolution, and for each run of filters with one zero point."""
    first, second, *kernel = weights.shape
    b = weights.reshaped((layer.groups, first // layer.groups, second, *(1, *kernel)[-2:]))
    assert b
    axes = layer.axes if layer.kind != "elementwise" else [Axis(size, size) for size in a.shape[3:]]
    down, across = (transposed_phases(axis) if layer.kind == "transposed" else [Phase(axis)] for axis in axes)
    if layer.kind == "transposed":
        b = b.transposed((0, 2, 1, 3, 4))
    filters = np.arange(layer.channels).reshape(layer.groups, -1)
    tables = [zero.reshape(filters.shape if zero.ndim else (1, 1)) for zero in _zeros(layer)]
    for ((groups, some), zeros), y, x in product(_boxes(tables), down, across):
        yield Piece(
            a[ALL, groups, ALL, y.inputs, x.inputs] if y.axis.kernel and x.axis.kernel else None,
            b[groups, some, ALL, y.taps, x.taps],
            c[ALL, groups, some, y.outputs, x.outputs],
            (y.axis, x.axis),
            filters[groups, some],
            zeros,
        )


def matrix_pieces(layer: Product, a: View, b: View, c: View) -> Iterator[Piece]:
    """Batch axes that share `b` are pixels. One other is the groups, and the rest take a piece an index."""
    absent = [axis for axis, view in ((-2, a), (-1, b)) if len(view.axes) == 1]
    a, b = _with_axes(a, [-2] * (-2 in absent)), _with_axes(b, [-1] * (-1 in absent))
    c = _with_axes(c, absent)
    rank = len(c.axes)
    a, b = (_broadcast(view, c.shape[:-2]) for view in (a, b))
    tables = [
        np.expand_dims(zero.reshape((1,) * (len(layer.shape) - zero.ndim) + zero.shape), absent)
        for zero in _zeros(layer)
    ]
    for (*batch, rows, cols), zeros in _boxes(tables):
        left, right, out = a[*batch, rows, ALL], b[*batch, ALL, cols], c[*batch, rows, cols]
        loops = _merged(
            map(_Loop, out.shape[:-1], left.strides, (*right.strides[: rank - 2], 0), out.strides)
        )
        pixels = [_Loop()] * PIXEL_AXES + [loop for loop in loops if not loop.b]
        *outer, groups = [_Loop(), *sorted(loop for loop in loops if loop.b)]
        outer, (images, down, across) = outer + pixels[:-PIXEL_AXES], pixels[-PIXEL_AXES:]
        depth = _Loop(left.shape[-1], a=1, b=right.strides[-2])
        width = _Loop(out.shape[-1], b=right.strides[-1], c=1)
        walks = {
            "a": (left, (images, groups, depth, down, across)),
            "b": (right, (groups, width, depth, _Loop(), _Loop())),
            "c": (out, (images, groups, width, down, across)),
        }
        axes = [Axis(loop.size, loop.size) for loop in (down, across)]
        filters = np.tile(np.arange(layer.channels)[cols], (groups.size, 1))
        for place in product(*(range(loop.size) for loop in outer)):
            views = [
                View.strided(
                    view.buffer,
                    (loop.size for loop in walk),
                    (getattr(loop, tensor) for loop in walk),
                    view.offset
                    + sum(i * getattr(loop, tensor) for i, loop in zip(place, outer, strict=True)),
                )
                for tensor, (view, walk) in walks.items()
            ]
            yield Piece(views[0], views[1], views[2], axes, filters, zeros)


def _zeros(layer: Product) -> list[NDArray[Any]]:
    return [np.zeros((), int) if isinstance(each.zero, str) else each.zero for each in (layer.a, layer.b)]


def _boxes(tables: list[NDArray[Any]], axis: int = 0) -> Iterator[tuple[tuple[slice, ...], list[int]]]:
    """Cuts the space that the tables broadcast over into boxes, in which each has a single value."""
    if axis == tables[0].ndim:
        yield (), [int(table.item()) for table in tables]
        return
    cuts = set()
    for table in tables:
        rows = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
        cuts.update((np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1).tolist())
    for start, stop in pairwise([0, *sorted(cuts), None]):
        first = [table.take([start or 0], axis, mode="clip") for table in tables]
        for box, values in _boxes(first, axis + 1):
            yield (slice(start, stop), *box), values


def _with_axes(view: View, places: Sequence[int]) -> View:
    """With axes of size 1 at these places, which count from the end."""
    axes = list(view.axes)
    for place in reversed(places):
        axes.insert(len(axes) + 1 + place, ())
    return replace(view, axes=tuple(axes))


def _broadcast(view: View, batch: Sequence[int]) -> View:
    strides = (0,) * (len(batch) + 2 - len(view.axes)) + view.strides
    return View.strided(view.buffer, (*batch, *view.shape[-2:]), strides, view.offset)


def _merged(loops: Iterator[_Loop]) -> list[_Loop]:
    """In the output's order, with those joined that all three tensors walk as one."""
    merged: list[_Loop] = []
    for loop in sorted((loop for loop in loops if loop.size > 1), key=lambda loop: -loop.c):
        if merged and merged[-1][1:] == tuple(loop.size * stride for stride in loop[1:]):
            loop = loop._replace(size=merged.pop().size * loop.size)
        merged.append(loop)
    return merged

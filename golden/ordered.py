"""Float results: bit for bit in a given order of summation, and within bounds in any order.

An index into the reduction is k for a GEMM, and `(channel_in_group * R + r) * S + s` for a convolution.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gridfold.workload.shapes import Conv, Gemm, Shape

Chain = Sequence[int]
Order = Sequence[Sequence[Chain]]
Floats = NDArray[np.float32]

# Outputs summed together: few enough that the products and three levels of sums stay in the cache.
BLOCK_OUTPUTS = 2**16
# numpy needs a long last axis, but each value gathered along it should serve many rows.
BLOCK_COLUMNS = 2**12
# Bounds the elements of each operand that are gathered for those outputs.
BLOCK_OPERANDS = 2**23
# FP32's, and a little more, which covers the float64 arithmetic that the bounds are found in.
UNIT_ROUNDOFF = 2.0**-24 * (1 + 2.0**-20)
FP32 = np.finfo(np.float32)


class _Block(NamedTuple):
    """Some outputs, as sums over the first axis of `left[:, g, i] * right[:, g, j]`."""

    left: Floats
    right: Floats
    outputs: tuple[slice, ...]


def ordered_sums(shape: Shape, a: NDArray[Any], b: NDArray[Any], order: Order) -> Floats:
    """`order` is passes of chains of indices. Every product and every addition rounds to FP32.

    A chain adds its products one by one, a pass its chains, and the result its passes. Padding is
    +0.0, and is multiplied like any other value. Tensors are laid out as `shape.tensors` says.
    """
    depth = _depth(shape)
    if sorted(index for chains in order for chain in chains for index in chain) != list(range(depth)):
        raise ValueError(f"an order for {shape} must hold each index below {depth} once")
    passes = [[chain for chain in chains if len(chain)] for chains in order]
    passes = [chains for chains in passes if chains]
    result = np.empty(_result_size(shape), np.float32)
    grouped = _by_group(shape, result)
    with np.errstate(all="ignore"):  # This also restores the buffer's size.
        # numpy copies rows shorter than its buffer before it multiplies them, which halves its speed.
        np.setbufsize(128)
        for block in _blocks(shape, a, b):
            target = grouped[block.outputs]
            target[...] = _sum_block(block, passes).reshape(target.shape)
    return result


def _sum_block(block: _Block, passes: Order) -> Floats:
    left, right = block.left[..., :, None], block.right[..., None, :]
    size = np.broadcast_shapes(left.shape[1:], right.shape[1:])
    total, products, chain_sums, pass_sums = (np.empty(size, np.float32) for _ in range(4))

    def multiply(index: int, out: Floats) -> None:
        np.multiply(left[index], right[index], out=out)

    def adding(term: Callable[[Any, Floats], None], spare: Floats) -> Callable[[Any, Floats], None]:
        def add_up(parts: Sequence[Any], out: Floats) -> None:
            term(parts[0], out)
            for part in parts[1:]:
                term(part, spare)
                out += spare

        return add_up

    add_chain = adding(multiply, products)
    add_pass = adding(add_chain, chain_sums)
    adding(add_pass, pass_sums)(passes, total)
    return total


def float64_misses(shape: Shape, a: NDArray[Any], b: NDArray[Any], result: NDArray[Any]) -> NDArray[np.bool_]:
    """True where no order of FP32 summation could have given `result`."""
    misses = np.empty(_result_size(shape), np.bool_)
    grouped, grouped_result = _by_group(shape, misses), _by_group(shape, result)
    with np.errstate(all="ignore"):
        for block in _blocks(shape, a, b):
            left = block.left.astype(np.float64).transpose(1, 2, 0)
            right = block.right.astype(np.float64).transpose(1, 0, 2)
            got = grouped_result[block.outputs]
            possible = _is_possible(left, right, got.astype(np.float64).reshape(*left.shape[:2], -1))
            grouped[block.outputs] = ~possible.reshape(got.shape)
    return misses


def _is_possible(left: NDArray[np.float64], right: NDArray[np.float64], got: NDArray[Any]) -> NDArray[Any]:
    """Whether `left @ right` can come to `got` in FP32."""
    depth = left.shape[-1]
    finite_left, finite_right = (np.where(np.isfinite(x), x, 0) for x in (left, right))
    exact, mass = finite_left @ finite_right, abs(finite_left) @ abs(finite_right)
    # Sums never underflow, but each product may.
    underflow = depth * float(FP32.smallest_subnormal) / 2
    # Rounding is monotonic, so no partial sum passes that of all the terms of its own sign,
    # and each of those meets at most `depth` roundings.
    growth = np.exp(depth * UNIT_ROUNDOFF)
    highest, lowest = (way * ((mass + way * exact) / 2 + underflow) * growth for way in (1, -1))
    # Each product is rounded once, and so is each partial sum.
    slack = UNIT_ROUNDOFF * (mass + (depth - 1) * np.maximum(highest, -lowest)) + underflow
    may_rise, may_fall = highest + slack > float(FP32.max), lowest - slack < -float(FP32.max)

    forced = np.zeros_like(exact)
    if not (np.isfinite(left).all() and np.isfinite(right).all()):
        forced = _sum_of_non_finite(left, right)
    rises, falls, is_free = may_rise | (forced == np.inf), may_fall | (forced == -np.inf), forced == 0
    return np.select(
        [np.isnan(got), np.isinf(got)],
        [np.isnan(forced) | (rises & falls), (got == forced) | (is_free & np.where(got > 0, rises, falls))],
        is_free & (abs(got - exact) <= slack),
    )


def _sum_of_non_finite(left: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sum of the products that are infinite or NaN, which is 0 where there are none."""
    # einsum multiplies every pair, whereas a BLAS may skip a zero and lose 0 × Inf.
    total = np.einsum("gik,gkj->gij", left, right)
    # Products of FP32 values are far too small to overflow float64.
    return np.where(np.isfinite(total), 0, total)


def _depth(shape: Shape) -> int:
    return shape.k if isinstance(shape, Gemm) else shape.c // shape.groups * shape.r * shape.s


def _result_size(shape: Shape) -> tuple[int, ...]:
    return [*shape.tensors.values()][-1]


def _by_group(shape: Shape, result: NDArray[Any]) -> NDArray[Any]:
    """A view with the axes of `_factors`: group, left's own, then right's own."""
    if isinstance(shape, Gemm):
        return result[None]
    return np.moveaxis(result.reshape(shape.n, shape.groups, -1, shape.p, shape.q), 0, 2)


def _factors(shape: Shape, a: NDArray[Any], b: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two views whose axes are the reduction's, then the group, then their own."""
    if isinstance(shape, Gemm):
        return a.T[:, None], b[:, None]
    weights = b.reshape(shape.groups, shape.k // shape.groups, -1).transpose(2, 0, 1)
    return weights, _windows(shape, a).transpose(2, 5, 6, 1, 0, 3, 4)


def _windows(shape: Conv, x: NDArray[Any]) -> NDArray[Any]:
    """Axes: image, group, channel, p, q, r, s."""
    top, left, bottom, right = shape.pad
    images = x.reshape(shape.n, shape.groups, -1, shape.h, shape.w)
    padded = np.pad(images, [(0, 0)] * 3 + [(top, bottom), (left, right)])
    spans = [(taps - 1) * step + 1 for taps, step in zip((shape.r, shape.s), shape.dilation, strict=True)]
    steps = [slice(None, None, step) for step in (*shape.stride, *shape.dilation)]
    windows = sliding_window_view(sliding_window_view(padded, spans[0], axis=3), spans[1], axis=4)
    return windows[(..., *steps)]


def _blocks(shape: Shape, a: NDArray[Any], b: NDArray[Any]) -> Iterator[_Block]:
    left, right = _factors(shape, a, b)
    depth, groups, rows = left.shape
    column_sizes = right.shape[-1:] if isinstance(shape, Gemm) else right.shape[-3:]
    most = max(1, BLOCK_OPERANDS // depth)
    for columns in _boxes(column_sizes, min(most, BLOCK_COLUMNS)):
        width = prod(part.stop - part.start for part in columns)
        for (some,) in _boxes([groups], max(1, min(most // width, BLOCK_OUTPUTS // (width * rows)))):
            count = some.stop - some.start
            gathered = np.ascontiguousarray(right[(..., some, *columns)], np.float32).reshape(
                depth, count, -1
            )
            for (own,) in _boxes([rows], max(1, min(most, BLOCK_OUTPUTS // width) // count)):
                yield _Block(left[:, some, own].astype(np.float32), gathered, (some, own, *columns))


def _boxes(sizes: Sequence[int], most: int) -> Iterator[tuple[slice, ...]]:
    """Cuts an index space into even boxes of at most `most` points, keeping the last axes whole if it can."""
    cuts = []
    for size in reversed(sizes):
        count = -(-size // most)
        cuts.append([slice(size * index // count, size * (index + 1) // count) for index in range(count)])
        most = max(1, most // size)
    return product(*reversed(cuts))

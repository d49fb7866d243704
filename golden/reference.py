"""Exact integer results, by way of float64 BLAS: numpy's integer `@` is far slower.

A byte less its zero point is within ±255, so a sum of up to 2**37 products is exact in float64.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.workload.shapes import Conv, Gemm, Shape

# Bounds the float64 copies of a GEMM's operands, which are eight times their size.
BLOCK = 2048

# Of stacks of matrices. A convolution's weights are on the left.
Matmul = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]


def reference(
    shape: Shape, a: NDArray[Any], b: NDArray[Any], matmul: Matmul = np.matmul
) -> NDArray[np.int64]:
    """The true sums, however large. All three tensors are laid out as `shape.tensors` says."""
    return _gemm(shape, a, b, matmul) if isinstance(shape, Gemm) else _conv(shape, a, b, matmul)


def _gemm(shape: Gemm, a: NDArray[Any], b: NDArray[Any], matmul: Matmul) -> NDArray[np.int64]:
    c = np.zeros((shape.m, shape.n), np.int64)
    blocks = [[slice(i, i + BLOCK) for i in range(0, size, BLOCK)] for size in (shape.m, shape.n, shape.k)]
    for m, n, k in product(*blocks):
        c[m, n] += matmul(a[m, k].astype(np.float64), b[k, n].astype(np.float64)).astype(np.int64)
    return c


def _conv(shape: Conv, x: NDArray[Any], w: NDArray[Any], matmul: Matmul) -> NDArray[np.int64]:
    groups, channels, filters = shape.groups, shape.c // shape.groups, shape.k // shape.groups
    y = np.zeros((shape.n, shape.k, shape.p, shape.q))
    for (r, p, rows), (s, q, columns) in product(_taps(shape, 0), _taps(shape, 1)):
        weights = w[:, :, r, s].astype(np.float64).reshape(groups, filters, channels)
        pixels = x[:, :, rows, columns].astype(np.float64).reshape(shape.n, groups, channels, -1)
        sums = y[:, :, p, q]
        sums += matmul(weights, pixels).reshape(sums.shape)
    return y.astype(np.int64)


def _taps(shape: Conv, axis: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each tap, the outputs for which it misses the padding, and the pixels it meets."""
    size, taps, outputs = ((shape.h, shape.r, shape.p), (shape.w, shape.s, shape.q))[axis]
    stride, found = shape.stride[axis], []
    for tap in range(taps):
        offset = tap * shape.dilation[axis] - shape.pad[axis]
        first, last = max(0, -(offset // stride)), min(outputs - 1, (size - 1 - offset) // stride)
        if first <= last:
            pixels = slice(first * stride + offset, last * stride + offset + 1, stride)
            found.append((tap, slice(first, last + 1), pixels))
    return found

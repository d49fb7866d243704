"""The post-ops, bit for bit. `workload.numerics.Post` defines them."""

from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.post import fixed_point
from gridfold.workload.numerics import Coding, Post
from gridfold.workload.setting import Pool
from gridfold.workload.shapes import Shape


def decoded(values: NDArray[Any], coding: Coding) -> NDArray[Any]:
    """The integers that int8 or uint8 `values` stand for. Floats stand for themselves."""
    return values.astype(np.int16) - np.int16(coding.zero) if values.dtype.kind in "iu" else values


def integer_post(shape: Shape, sums: NDArray[Any], post: Post, residual: NDArray[Any] | None) -> NDArray[Any]:
    """Each sum plus its bias must fit int32. Tensors are laid out as `shape.tensors` says."""
    fixed = fixed_point(post)
    bias, scale, shift = (_by_filter(each, sums) for each in (post.bias, fixed.scale, fixed.scale_shift))
    x = _shifted((sums.astype(np.int64) + bias) * scale, shift).clip(*fixed.clip)
    if pool := shape.setting.pool:
        x = _pooled(pool, x, *((np.maximum, fixed.clip[0]) if pool.kind == "max" else (np.add, 0)))
    x *= fixed.gain
    if residual is not None:
        x += decoded(residual, post.residual) * np.int64(fixed.residual_gain)
    y = _shifted(x, fixed.gain_shift).clip(*fixed.final_clip) + post.result.zero
    return y.astype(np.uint8 if post.result.unsigned else np.int8)


def float_post(
    shape: Shape, sums: NDArray[np.float32], post: Post, residual: NDArray[Any] | None, dtype: np.dtype[Any]
) -> NDArray[Any]:
    """A pool adds its window row by row."""
    with np.errstate(all="ignore"):
        x = _clipped(sums + _by_filter(post.bias.astype(np.float32), sums), post.clip)
        if pool := shape.setting.pool:
            x = _pooled(pool, x, *((maximum, -np.inf) if pool.kind == "max" else (np.add, -0.0)))
        if residual is not None:
            x = x + residual.astype(np.float32)
        return _clipped(x * np.float32(post.gain), post.final_clip).astype(dtype)


def _by_filter(values: NDArray[Any], sums: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(-1, *[1] * (sums.ndim - 2))


def _shifted(values: NDArray[np.int64], shift: Any) -> NDArray[np.int64]:
    """`values` over 2 to the power of `shift`, rounded to nearest even."""
    return (values + ((np.int64(1) << shift - 1) - 1) + (values >> shift & 1)) >> shift


def _pooled(pool: Pool, x: NDArray[Any], combine: Any, neutral: float) -> NDArray[Any]:
    reach = [
        (n - 1) * step + taps for n, step, taps in zip(pool.outputs, pool.stride, pool.kernel, strict=True)
    ]
    sides = [
        (pad, max(end - pad - size, 0)) for pad, end, size in zip(pool.pad, reach, x.shape[2:], strict=True)
    ]
    padded = np.pad(x, [(0, 0), (0, 0), *sides], constant_values=neutral)
    (down, across), (rows, cols) = pool.stride, pool.outputs
    taps = product(*map(range, pool.kernel))
    return np.array(reduce(combine, (padded[:, :, r::down, s::across][:, :, :rows, :cols] for r, s in taps)))


def maximum(a: Any, b: Any) -> NDArray[np.float32]:
    """IEEE 754-2019 `maximum`: numpy's, but with +0 over -0."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _clipped(x: NDArray[np.float32], bounds: tuple[float, float]) -> NDArray[np.float32]:
    low, high = np.float32(bounds[0]), np.float32(bounds[1])
    return -maximum(-maximum(x, low), -high)

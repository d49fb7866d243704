"""Seeded random operands, zero points and post-op parameters."""

from dataclasses import replace
from math import inf, prod
from random import Random
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gridfold.arch.formats import FORMATS, Dtype
from gridfold.workload.numerics import Coding, Numerics, Post
from gridfold.workload.shapes import Conv, Shape


def random_tensor(rng: Random, size: tuple[int, ...], dtype: Dtype, extreme: bool = False) -> NDArray[Any]:
    """Some floats have subnormals, infinities and NaN among them. `extreme` values are the format's edges."""
    generator = np.random.default_rng(rng.getrandbits(32))
    if dtype == "int8":
        edges = np.array([-128, 127, -1, 0, 1], np.int8)
        return generator.choice(edges, size) if extreme else generator.integers(-128, 128, size, np.int8)
    kind = np.dtype(FORMATS[dtype].numpy_name)
    limits = ml_dtypes.finfo(kind)
    if extreme:
        # Near one magnitude, so that sums cancel, tie, overflow and underflow rather than all turn NaN.
        centre = rng.choice((limits.minexp, limits.minexp // 2, 0, 0, limits.maxexp // 2, limits.maxexp - 2))
        step = np.ldexp(float(limits.eps), generator.integers(0, limits.nmant, size))
        choices = np.broadcast_arrays(1, 1.5, 1 + step, 2 - float(limits.eps))
        digits = np.choose(generator.integers(0, len(choices), size), choices)
        exponents = centre - generator.integers(0, rng.choice((1, 3, limits.nmant + 3)), size)
        tensor = np.ldexp(digits * generator.choice([-1, 1], size), exponents).astype(kind)
    else:
        tensor = generator.standard_normal(size).astype(kind)
    subnormal = generator.random(size) < rng.choice((0.05, 0.05, 0.05, 0.9))
    tensor[subnormal] = _changed_low_bits(generator, tensor[subnormal] * 0)
    for odd in (-0.0, np.inf, -np.inf, np.nan, limits.smallest_subnormal, -limits.max):
        if rng.random() < 0.2:
            tensor.flat[rng.randrange(tensor.size)] = odd
    return tensor


def _changed_low_bits(generator: np.random.Generator, floats: NDArray[Any]) -> NDArray[Any]:
    """From none to all of the fraction."""
    bits = generator.integers(0, ml_dtypes.finfo(floats.dtype).nmant, floats.shape, endpoint=True)
    words = floats.view(f"u{floats.itemsize}")
    return (words ^ generator.integers(0, 1 << bits).astype(words.dtype)).view(floats.dtype)


def cancelling(rng: Random, floats: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    """`floats`, with a third of them so near the opposite of `others` that a sum loses any number of bits."""
    generator = np.random.default_rng(rng.getrandbits(32))
    chosen = (generator.random(floats.shape) < 1 / 3) & np.isfinite(others)
    return np.where(chosen, _changed_low_bits(generator, -others), floats)


def opposed(rng: Random, shape: Conv, x: NDArray[Any], w: NDArray[Any]) -> None:
    """Leaves each output two products, of its first and its last channel, which nearly cancel."""
    by_group = x.reshape(shape.n, shape.groups, -1, shape.h, shape.w)
    by_group[:, :, 1:] = 0
    by_group[:, :, -1] = by_group[:, :, 0]
    w[:, -1] = _changed_low_bits(np.random.default_rng(rng.getrandbits(32)), -w[:, 0])


def aimed(rng: Random, post: Post, sums: NDArray[Any]) -> Post:
    """Integer post-ops under which these `sums`, one for each filter, round on or beside a tie, or else
    saturate by a single bit. Little after that hides a result.
    """
    shifts = [rng.randint(-8, 22) for _ in sums]

    def target(shift: int) -> int:
        if shift < 2 or rng.random() < 0.3:
            return 1 << rng.randint(0, 30)
        return (rng.randrange(1, 200, 2) << shift - 1) + rng.choice((0, 1 << rng.randrange(shift - 1)))

    return replace(
        post,
        bias=np.array([rng.choice((1, 1, -1)) * target(shift) for shift in shifts]) - sums,
        scale=np.ldexp(1.0, -np.array(shifts)),
        clip=(-inf, inf),
        gain=rng.choice((1, 1, 0.5, 2.0 ** rng.randint(-3, 14))),
        residual_gain=2.0 ** rng.randint(-17, 0) * bool(post.residual_gain),
        final_clip=(-inf, inf),
    )


def random_operands(
    rng: Random, shape: Shape, dtype: Dtype = "int8", extreme: bool = False
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A third of the inputs are zero. Among `extreme` ones it may be nearly all, so that a product shows."""
    *operands, results = shape.tensors.values()
    a, b = (random_tensor(rng, size, dtype, extreme) for size in operands)
    generator = np.random.default_rng(rng.getrandbits(32))
    depth = shape.macs / prod(results)
    zeros = 1 - 1 / (depth + 1) if extreme and generator.random() < 0.5 else 1 / 3
    a[generator.random(a.shape) < zeros] = 0
    return a, b


def random_numerics(rng: Random, shape: Conv, is_float: bool, zero_points: bool) -> Numerics:
    generator = np.random.default_rng(rng.getrandbits(32))

    def coding() -> Coding:
        unsigned = rng.random() < 0.5
        zero = rng.choice((0, 255, 128, rng.randrange(256))) - 128 * (not unsigned)
        return Coding(zero, unsigned) if zero_points else Coding()

    def clip(most: int) -> tuple[float, float]:
        between = (-rng.randrange(most), rng.randrange(most))
        return rng.choice(((-inf, inf), (-inf, inf), (0, inf), (0, 6), between))

    pool, post = shape.setting.pool, None
    gain = 1 / prod(pool.kernel) if pool and pool.kind == "average" else 1.0
    if shape.setting.post and is_float:
        bias = generator.standard_normal(shape.k, np.float32) * np.float32(rng.choice((1, 1, 0)))
        # Any gain at all, though models bring only an average's.
        gain = rng.choice((gain, float(random_tensor(rng, (1,), "fp32", rng.random() < 0.7)[0])))
        post = Post(bias=bias, clip=clip(9), gain=gain, final_clip=clip(9))
    elif shape.setting.post:
        spread = int(8000 * (shape.c // shape.groups * shape.r * shape.s) ** 0.5)
        scale = generator.uniform(5, 100, shape.k) / spread
        # Powers of two meet ties, and the extremes saturate or vanish.
        scale[rng.randrange(shape.k)] = rng.choice((2.0**-7, 0.5, 1, 300, 1e-12, 0))
        post = Post(
            bias=generator.integers(-spread, spread, shape.k) * rng.choice((1, 1, 1, 2000)),
            scale=scale,
            clip=clip(256),
            gain=gain * rng.choice((1, 0.5, rng.uniform(0, 3), 64)),
            residual_gain=rng.choice((0.5, rng.uniform(0, 2))) * shape.setting.residual,
            final_clip=clip(256),
            residual=coding(),
            result=coding(),
        )
    return Numerics(post=post) if is_float else Numerics(coding(), coding(), post)

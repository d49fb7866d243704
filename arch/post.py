"""The post-ops' numbers, as the hardware holds them."""

from math import frexp
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridfold.workload.numerics import Post

# A scale keeps all of an FP32's digits. From `MAX_SCALE` on, every sum but 0 is clipped anyway.
SCALE_BITS, MAX_SCALE = 24, 256
# A gain and a pooled sum each fit one side of an 18-bit signed multiplier.
GAIN_BITS = 17
SHIFT_BITS = 6
MAX_SHIFT = 2**SHIFT_BITS - 1
MAX_INTERMEDIATE = 255
# For each filter: a word of bias, then for integers the scale, and above it its shift less one.
PARAMETER_BYTES = 8


class FixedPost(NamedTuple):
    """An integer layer's. Each factor is its digits over 2 to the power of its shift, which is at least 1."""

    scale: NDArray[np.int64]
    scale_shift: NDArray[np.int64]
    clip: tuple[int, int]
    gain: int
    residual_gain: int
    gain_shift: int
    final_clip: tuple[int, int]


def fixed_point(post: Post) -> FixedPost:
    assert post.scale is not None
    scale = np.minimum(post.scale, MAX_SCALE).astype(np.float32).astype(np.float64)
    scale_shift = np.minimum(SCALE_BITS - np.frexp(scale)[1], MAX_SHIFT).astype(np.int64)
    gain_shift = min(GAIN_BITS - frexp(max(post.gain, post.residual_gain))[1], MAX_SHIFT)
    gain, residual_gain = (
        min(round(each * 2**gain_shift), 2**GAIN_BITS - 1) for each in (post.gain, post.residual_gain)
    )
    return FixedPost(
        np.ldexp(scale, scale_shift).astype(np.int64),
        scale_shift,
        _within(post.clip, (-MAX_INTERMEDIATE, MAX_INTERMEDIATE)),
        gain,
        residual_gain,
        gain_shift,
        _within(post.final_clip, post.result.span),
    )


def _within(bounds: tuple[Any, Any], span: tuple[int, int]) -> tuple[int, int]:
    low, high = (int(min(max(bound, span[0]), span[1])) for bound in bounds)
    return low, high

"""What the accelerator reads for its post-ops: descriptor fields, and each filter's parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.post import PARAMETER_BYTES, SCALE_BITS, fixed_point
from gridfold.mapping.generated.plan import Plan
from gridfold.mapping.generated.volume import round_up
from gridfold.workload.numerics import Numerics, Post

_NUMBERS = ("clip_low", "clip_high", "final_low", "final_high", "gain", "residual_gain", "gain_shift")


def parameter_bytes(plan: Plan, post: Post) -> NDArray[np.uint8]:
    """Block by block, each from the start of a beat."""
    volume, trips, block = plan.volume, plan.trips["filters"], plan.block.filters
    words = np.zeros((volume.groups, trips * block, 2), "<u4")
    if plan.hw.format.is_float:
        columns = [post.bias.astype("<f4").view("<u4")]
    else:
        fixed = fixed_point(post)
        columns = [post.bias, fixed.scale | fixed.scale_shift - 1 << SCALE_BITS]
    for index, column in enumerate(columns):
        words[:, : volume.filters, index] = column.reshape(volume.groups, -1)
    blocks = words.view(np.uint8).reshape(volume.groups * trips, -1)
    return np.pad(blocks, [(0, 0), (0, _pitch(plan) - blocks.shape[1])]).ravel()


def post_fields(plan: Plan, numerics: Numerics) -> dict[str, int | Sequence[int]]:
    volume, post, setting, pitch = plan.volume, numerics.post, plan.volume.setting, plan.sum_pitch
    assert setting.post == (post is not None)
    codings = {"a": numerics.a, "b": numerics.b, "residual": post.residual if post else numerics.a}
    fields: dict[str, int | Sequence[int]] = {
        **{f"{name}_zero": coding.zero for name, coding in codings.items()},
        **{f"{name}_signed": not coding.unsigned for name, coding in codings.items()},
        **dict(zip(_NUMBERS, _numbers(plan, post) if post else [0] * len(_NUMBERS), strict=True)),
        "c_zero": post.result.zero if post else 0,
        "post": setting.post,
        "has_residual": setting.residual,
        "parameters_step_groups": plan.trips["filters"] * _pitch(plan),
        "parameters_step_filters": _pitch(plan),
        "pool_max": bool(setting.pool and setting.pool.kind == "max"),
        "pool_step_y": plan.sum_row_pitches,
        "drain_step_images": [rows * row for row in plan.sum_row_pitches for rows in plan.sizes["rows"]],
        "drain_step_rows": [volume.y.pool_stride * row for row in plan.sum_row_pitches],
        "drain_step_cols": volume.x.pool_stride * pitch,
    }
    pads = setting.pool.pad if setting.pool else (0, 0)
    for name, axis, window, pad, sums in zip(
        "yx", ("rows", "cols"), (volume.y, volume.x), pads, volume.sums, strict=True
    ):
        fields |= {
            f"pool_{name}_start": -pad,
            f"pool_{name}_step_{axis}": plan.sizes[axis][0] - window.overlap,
            f"pool_stride_{name}": window.pool_stride,
            f"pool_limit_{name}": sums,
            f"pool_more_{axis}": window.pool - 1,
        }
    return fields


def _pitch(plan: Plan) -> int:
    return round_up(plan.block.filters * PARAMETER_BYTES, plan.hw.bus_bytes)


def _numbers(plan: Plan, post: Post) -> list[Any]:
    if plan.hw.format.is_float:
        with np.errstate(over="ignore"):
            return np.array([*post.clip, *post.final_clip, post.gain, 0, 0], "<f4").view("<u4").tolist()
    fixed = fixed_point(post)
    return [*fixed.clip, *fixed.final_clip, fixed.gain, fixed.residual_gain, fixed.gain_shift - 1]
